"""Scheduled jobs: their definitions, and the runs that they start."""
