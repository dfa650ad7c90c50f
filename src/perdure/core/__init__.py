"""Types, errors, settings and redaction, shared by every other part."""
