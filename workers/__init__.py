"""Worker processes, their task queues and the reconciler."""
