import asyncio
from contextlib import suppress

import psycopg
import pytest

from perdure.core.errors import UnavailableError
from perdure.infra.stack import database_url
from perdure.store.database import Database


def test_a_transaction_that_lost_its_connection_does_not_pass_for_committed(stack):
    async def attempt():
        db = Database(database_url(stack.home))
        await db.open()
        try:
            async with db.transaction() as tx:
                with suppress(psycopg.OperationalError):  # as a hook's failure is
                    await tx.all("SELECT pg_terminate_backend(pg_backend_pid())")
        finally:
            await db.close()

    with pytest.raises(UnavailableError, match="before the commit"):
        asyncio.run(attempt())
