"""worker."""

import os
import re

from perdure.cli.output import Json, print_json
from perdure.core.errors import UsageError
from perdure.core.home import Home


def worker(*, host: str | None = None, drain: float = 30, json: Json = False) -> None:
    """Run a worker against the Postgres and Temporal in PERDURE_DATABASE_URL and PERDURE_TEMPORAL_ADDRESS.

    Parameters
    ----------
    host
        The name under which it takes work for this machine's sandboxes. By default, the machine's name.
    drain
        After SIGTERM, the seconds that work in flight has to finish. The rest passes to other workers.
    """
    from perdure.workers import process

    if not 0 <= drain <= 86_400:
        raise UsageError("--drain takes 0 to 86,400 seconds.")
    if host is not None:
        if not re.fullmatch(r"[\w.-]{1,100}", host):
            raise UsageError("A host's name has up to 100 letters, digits and the signs . _ -")
        os.environ["PERDURE_HOST"] = host
    home = Home.find()
    process.run(home, drain)
    if json:
        print_json({"host": home.host(), "drained": True})
