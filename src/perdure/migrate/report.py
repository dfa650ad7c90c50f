"""What an import brought, or would bring, and how that is shown."""

from dataclasses import dataclass

from perdure.migrate.import_plan import Skipped


@dataclass(frozen=True)
class ImportedItem:
    kind: str
    name: str


@dataclass(frozen=True)
class MigrationReport:
    source: str
    path: str
    dry_run: bool
    imported: dict[str, int]  # by kind
    unchanged: dict[str, int]
    items: list[ImportedItem]
    skipped: list[Skipped]
    earlier_versions: list[str]


def render(report: MigrationReport) -> str:
    verb = "Would bring" if report.dry_run else "Brought"
    lines = [f"{verb} from {report.path}:"]
    for kind, count in report.imported.items():
        if unchanged := report.unchanged.get(kind):
            lines.append(f"  {kind}: {count:,}, and {unchanged:,} already here")
        elif count:
            lines.append(f"  {kind}: {count:,}")
        lines += [f"    {item.name}" for item in report.items if item.kind == kind]
    if report.skipped:
        lines.append("Left behind, or changed:")
        lines += [f"  {each['what']}\n    {each['reason']}" for each in report.skipped]
    lines += [f"What was replaced is in {path}." for path in report.earlier_versions]
    if report.imported["jobs"] and not report.dry_run:
        lines.append("Jobs arrive paused, so that none runs twice. Start one with `perdure cron resume NAME`.")
    return "\n".join(lines)
