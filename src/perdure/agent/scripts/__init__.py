"""What a turn does in place of asking a model, if its text is a script."""
