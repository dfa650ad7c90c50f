"""Logging for long-running processes, with secrets and terminal controls taken out."""

import logging

from perdure.core.errors import PerdureError
from perdure.core.secrets import Secrets, redact
from perdure.core.text import printable


class _Redacting(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        line = printable(super().format(record))
        try:
            return self._secrets.redact(line)
        except PerdureError:  # .env cannot be read just now
            return redact(line)


def configure_logging(secrets: Secrets) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("perdure").setLevel(logging.INFO)
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
