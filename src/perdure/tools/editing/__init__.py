"""How the file tools change text without harming the rest of a file."""
