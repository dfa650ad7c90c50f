"""Skills as files: their format, and the places that they are read from."""
