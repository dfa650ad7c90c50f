"""The worker process, the lists of what it runs, and the reconciler."""
