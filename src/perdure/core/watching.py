"""What the watcher of a background command and its activities say to each other."""

from perdure.core.requests import Activity

WATCH = "watch"

# The host that must look at the command, or nothing if any worker can.
LOCATE_COMMAND = Activity("locate_command", str, str)
# Whether the watch is over.
CHECK_COMMAND = Activity("check_command", str, bool)
