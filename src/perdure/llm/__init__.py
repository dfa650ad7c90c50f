"""Model calls: stream assembly, error classes, the prompt and compaction."""
