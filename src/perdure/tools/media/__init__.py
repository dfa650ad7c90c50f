"""Making speech and images."""
