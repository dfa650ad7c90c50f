"""The loop's logic: preparing a turn, the model step, the tool step, the context and the hooks."""
