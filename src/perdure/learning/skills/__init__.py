"""Skills: their format, where they come from, the library, and how they fare."""
