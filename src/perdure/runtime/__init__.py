"""What a worker's parts share, the meter that every model call passes, and submitting a message."""
