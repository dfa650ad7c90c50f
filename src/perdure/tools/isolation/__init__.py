"""Child processes for code that can block, crash or eat memory: parsers, and users' own tools."""
