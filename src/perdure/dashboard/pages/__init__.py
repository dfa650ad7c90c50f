"""One module a page, with the actions on it."""
