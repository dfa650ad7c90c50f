"""Programs that run inside a sandbox, on its own Python: 3.8 or later, with only the standard library."""
