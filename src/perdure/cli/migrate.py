"""migrate: moving in from Hermes Agent or OpenClaw."""

from collections.abc import Callable
from pathlib import Path

from cyclopts import App

from perdure.cli.output import Flag, Json, interactive, print_result, tell
from perdure.cli.prompting import confirm
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.migrate import hermes, openclaw
from perdure.migrate.import_plan import ImportPlan
from perdure.migrate.importer import Importer
from perdure.migrate.report import MigrationReport, render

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
        source = _source_folder(path, homes, product)
        home = Home.find()
        if home.path.is_relative_to(source):
            raise UsageError(f"Perdure's home is inside {source}, which must stay untouched. Change PERDURE_HOME.")
        if interactive() and not (dry_run or yes):
            found = read(source)
            tell(render(_run(found, home, with_keys, overwrite, dry_run=True)))
            if not confirm("Bring these over?"):
                tell("Nothing was changed.")
                return 1
            if (found.keys or found.model_key) and not with_keys:
                with_keys = confirm(f"Copy the keys into {home.dotenv} too?")
        found = read(source)
        report = _run(found, home, with_keys, overwrite, dry_run)
        print_result(report, render(report), json)
        return int(found.unreadable)

    app.command(migrate, name=name)


_add_command("hermes", "Hermes Agent", hermes.HOMES, hermes.read)
_add_command("openclaw", "OpenClaw", openclaw.HOMES, openclaw.read)


def _run(found: ImportPlan, home: Home, with_keys: bool, overwrite: bool, dry_run: bool) -> MigrationReport:
    """A preview starts no stack, but asks one that runs what it holds already."""
    if dry_run and not (home.path.exists() and home.is_supervised()):
        return Importer(found, home, None, with_keys, overwrite, dry_run).run()
    with SyncClient() as client:
        return Importer(found, home, client, with_keys, overwrite, dry_run).run()


def _source_folder(path: Path | None, homes: tuple[str, ...], product: str) -> Path:
    candidates = [Path(home) for home in homes]
    if path:
        candidates = [path]
    folders = [candidate.expanduser().resolve() for candidate in candidates]
    for folder in folders:
        if folder.is_dir():
            return folder
    raise UsageError(f"There is no folder {folders[0]}. Give the path of your {product} home.")
