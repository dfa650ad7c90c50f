"""The shell hooks in a Hermes home's config.yaml."""

import os
import re
import shlex

from perdure.core.settings.hooks import HERMES_EVENTS, Hook
from perdure.migrate.files import document, listed, table
from perdure.migrate.import_plan import ImportPlan, Table

# A matcher that says no more than globs can, such as write_file|patch or browser_.*
_NAMES = re.compile(r"(?:\w|\.\*)+(?:\|(?:\w|\.\*)+)*")


def read(found: ImportPlan, config: Table) -> None:
    with found.reading("config.yaml: hooks"):
        approvals = listed(table(document(found.path / "shell-hooks-allowlist.json")).get("approvals"))
        approved = {(each["event"], each["command"]) for each in approvals}
        for event, hooks in table(config, "hooks").items():
            for hook in listed(hooks):
                with found.reading(f"a hook for {event}"):
                    is_approved = bool(config.get("hooks_auto_accept")) or (event, hook["command"].strip()) in approved
                    _add(found, event, hook, is_approved)


def _add(found: ImportPlan, event: str, given: Table, is_approved: bool) -> None:
    what = f"hook {given['command']} for {event}"
    matcher = re.sub(r"^\^?(?:\((?:\?:)?)?|\)?\$?$", "", str(given.get("matcher") or "").strip())
    if event not in HERMES_EVENTS:
        found.skip(what, "Perdure has hooks only before and after a tool call, and at a turn's end.")
    elif not is_approved:
        found.skip(what, "You had not allowed it to run in Hermes.")
    elif matcher and not _NAMES.fullmatch(matcher):
        found.skip(what, 'Its matcher cannot be written as globs. Add it under [[hooks]], with format = "hermes".')
    else:
        # Hermes runs it without a shell.
        command = shlex.join(shlex.split(os.path.expanduser(given["command"])))
        hook: Table = {"event": HERMES_EVENTS[event], "command": command, "format": "hermes"}
        if matcher:
            hook["tools"] = matcher.replace(".*", "*").split("|")
        if given.get("timeout"):
            hook["timeout"] = given["timeout"]
        Hook(**hook)
        found.hooks.append(hook)
        found.skip_rest(what, given, "command matcher timeout")
