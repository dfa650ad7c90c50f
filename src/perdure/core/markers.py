"""Fixed words that several parts of Perdure write and look for."""

# A reply that begins with this is not delivered.
SILENT = "[SILENT]"
# What a model is told of a call that printed nothing.
NO_OUTPUT = "[No output.]"
# How the names of the events of files and of jobs begin.
FILE_EVENT = "file:"
JOB_EVENT = "job:"
