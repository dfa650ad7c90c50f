"""Search of past sessions, with no model call."""
