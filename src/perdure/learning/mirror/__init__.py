"""The default owner's memory and skills as Markdown in the home, and the edits that come back from there."""
