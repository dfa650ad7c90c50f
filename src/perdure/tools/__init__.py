"""What the model can do. table.py lists every built-in tool."""
