"""Readers of files and pages. They run in child processes, so these modules import little."""
