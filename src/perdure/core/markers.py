"""Fixed words that several parts of Perdure write and look for."""

# A reply that begins with this is not delivered.
SILENT = "[SILENT]"
# Nor is a job's that ends with it or has it on a line of its own, also in bold or as code. Postgres reads this too.
SILENT_JOB = r"^\W{0,5}\[SILENT\]|\[SILENT\]\W{0,5}$|\n[ *`]{0,5}\[SILENT\][ *`.]{0,5}\n"
# Goes before a transcript, which may have been misheard, and so is never a command or a yes.
VOICE_MEMO = "[Voice memo]"
# What a model is told of a call that printed nothing.
NO_OUTPUT = "[No output.]"
# How the names of the events of files and of jobs begin.
FILE_EVENT = "file:"
JOB_EVENT = "job:"
