"""migrate: moving in from Hermes Agent or OpenClaw."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cyclopts import App

from perdure.cli.output import Flag, Json, interactive, print_json, say, tell
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.migrate import hermes, openclaw
from perdure.migrate.import_plan import ImportPlan
from perdure.migrate.importer import Importer

app = App(name="migrate")


def _add_command(name: str, product: str, homes: tuple[str, ...], read: Callable[[Path], ImportPlan]) -> None:
    def migrate(
        path: Path | None = None,
        *,
        dry_run: Flag = False,
        with_keys: Flag = False,
        overwrite: Flag = False,
        yes: Flag = False,
        json: Json = False,
    ) -> int:
        """Bring persona, memory, skills, settings, jobs and history. The source is only read.

        Parameters
        ----------
        path
            The other agent's home, if it is not in its usual place.
        dry_run
            Show what would come over, and write nothing.
        with_keys
            Also copy API keys and tokens into .env.
        overwrite
            Replace what Perdure has under the same name. The earlier version is kept.
        yes
            Do not preview and ask first.
        """
        places = [each.expanduser().resolve() for each in ([path] if path else map(Path, homes))]
        if not (source := next((each for each in places if each.is_dir()), None)):
            raise UsageError(f"There is no folder {places[0]}. Give the path of your {product} home.")
        home = Home.find()
        if home.path.is_relative_to(source):
            raise UsageError(f"Perdure's home is inside {source}, which must stay untouched. Change PERDURE_HOME.")
        if interactive() and not (dry_run or yes):
            tell(_described(Importer(found := read(source), home, None, with_keys, overwrite).run()))
            if not _agrees("Bring these over?"):
                tell("Nothing was changed.")
                return 1
            if (found.keys or found.model_key) and not with_keys:
                with_keys = _agrees(f"Copy the keys into {home.dotenv} too?")
        found = read(source)
        if dry_run:
            report = Importer(found, home, None, with_keys, overwrite).run()
        else:
            with SyncClient() as client:
                report = Importer(found, home, client, with_keys, overwrite).run()
        if json:
            print_json(report)
        else:
            say(_described(report))
        return int(found.unreadable)

    app.command(migrate, name=name)


_add_command("hermes", "Hermes Agent", hermes.HOMES, hermes.read)
_add_command("openclaw", "OpenClaw", openclaw.HOMES, openclaw.read)


def _agrees(question: str) -> bool:
    tell(f"{question} [y/N]")
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _described(report: dict[str, Any]) -> str:
    lines = [f"{'Would bring' if report['dry_run'] else 'Brought'} from {report['path']}:"]
    for kind, count in report["imported"].items():
        if (there := report["unchanged"].get(kind)) or count:
            lines.append(f"  {kind}: {count:,}" + (f", and {there:,} already here" if there else ""))
            lines += [f"    {item['name']}" for item in report["items"] if item["kind"] == kind]
    if report["skipped"]:
        lines += ["Left behind:", *(f"  {each['what']}\n    {each['reason']}" for each in report["skipped"])]
    lines += [f"What was replaced is in {path}." for path in report["earlier_versions"]]
    if report["imported"]["jobs"] and not report["dry_run"]:
        lines.append("Jobs arrive paused, so that none runs twice. Start one with `perdure cron resume NAME`.")
    return "\n".join(lines)
