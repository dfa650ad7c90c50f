"""The embedding model on this machine: its files, and the process that runs it."""
