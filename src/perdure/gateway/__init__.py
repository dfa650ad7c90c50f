"""The way in from chat platforms. All that must last is kept by the service; this process can die at any time."""
