"""The wake signal says only "look again". What happened, a stop or a decision, is in a row."""

from contextlib import suppress

from temporalio import workflow


class Wakes:
    """Read `count` before looking at the rows, so that a wake that comes meanwhile ends the wait at once."""

    def __init__(self) -> None:
        self.count = 0

    async def wait(self, seen: int, seconds: float | None, summary: str) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.count > seen, timeout=seconds, timeout_summary=summary)
