"""The system toolset: the sandbox's machine, and the time."""

from datetime import UTC, datetime
from typing import Annotated

from perdure.core.schedules import moment, zone_named
from perdure.tools import paging, programs
from perdure.tools.context import ToolContext
from perdure.tools.tool import tool

# Slim images have no ps, and BusyBox's knows few columns.
_PROCESSES = r"""
ps -A -ww -o pid,ppid,user,pcpu,rss,etime,args 2>/dev/null || ps -o pid,ppid,user,rss,etime,args 2>/dev/null || {
    echo "PID COMMAND"
    for each in /proc/[0-9]*; do echo "${each#/proc/} $(tr '\0\n' '  ' <"$each/cmdline")"; done 2>/dev/null
}
"""
_MACHINE = r"""
echo "system: $(uname -srm)"
[ ! -r /etc/os-release ] || (. /etc/os-release; echo "distribution: $PRETTY_NAME")
echo "user: $(id -un 2>/dev/null || id -u)"
echo "directory: $PWD"
echo "processors: $(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"
grep -E '^Mem(Total|Available)' /proc/meminfo 2>/dev/null | tr -s ' '
df -Pk . | tail -n 1 | { read -r _ size _ free _; echo "disk: $((free / 1024)) MB free of $((size / 1024)) MB"; }
printf 'programs:'
for each in bash git python3 pip uv node npm cargo go java ruby gcc make docker curl jq rg sqlite3 ffmpeg; do
    ! command -v $each >/dev/null || printf ' %s' $each
done
printf '\nPATH: %s\n' "$PATH"
"""


@tool("system", "read", sandbox=True)
async def list_processes(ctx: ToolContext, containing: Annotated[str, "Text in the command line."] = "") -> str:
    """List the processes that run on the sandbox's machine, with their memory and CPU use."""
    head, *lines = (await programs.output(ctx, _PROCESSES)).splitlines()
    found = [line for line in lines if containing.lower() in line.lower()]
    found = paging.shortened(ctx, found, 300, "`ps -ww -p PID` has the whole command.")
    listing = paging.listed(ctx, found, paging.limit_for(ctx, 300), "Narrow them with `containing`.")
    return f"{head}\n{listing}"


@tool("system", "read", sandbox=True)
async def environment_info(ctx: ToolContext) -> str:
    """Describe the sandbox: operating system, user, processors, memory, disk space and installed programs."""
    return f"backend: {ctx.turn.backend}\n{await programs.output(ctx, _MACHINE)}"


@tool("system", "read")
async def current_time(
    ctx: ToolContext,
    timezone: Annotated[str, "An IANA zone; by default the user's."] = "",
    convert: Annotated[str, "An ISO time to show in that zone, in place of now."] = "",
) -> str:
    """Tell the date and time in a time zone, or convert a time to it."""
    own = ctx.turn.settings.jobs.timezone
    zone = zone_named(timezone or own)
    time = (moment(convert, zone_named(own)) if convert else datetime.now(UTC)).astimezone(zone)
    return f"{time:%A} {time.isoformat(timespec='seconds')} ({zone.key})"
