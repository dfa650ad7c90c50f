"""Model calls: typed messages, one module a wire protocol, errors, the prompt and compaction."""
