"""What the model can do. A module's `@tool` functions are found by the registry."""
