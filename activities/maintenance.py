"""The activities of the maintenance workflow."""

from temporalio import activity

from perdure.checkpoints import workspaces
from perdure.learning import added_facts, forgetting, honcho
from perdure.learning.reviews import queueing
from perdure.runtime.process import Runtime
from perdure.search import indexing, titles, vector_indexing
from perdure.sessions import retention
from perdure.tools import user_hooks


class MaintenanceActivities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @activity.defn
    async def prune_rows(self, task: str) -> int:
        await workspaces.remove_unused(self._runtime.home)
        await user_hooks.tidy(self._runtime)
        await vector_indexing.remove_unused(self._runtime)
        return await retention.prune(self._runtime)

    @activity.defn
    async def index_messages(self, task: str) -> int:
        return await indexing.catch_up_all(self._runtime.db)

    @activity.defn
    async def embed_texts(self, task: str) -> int:
        return await vector_indexing.catch_up_all(self._runtime)

    @activity.defn
    async def summarise_sessions(self, task: str) -> int:
        return await titles.summarise_quiet_sessions(self._runtime)

    @activity.defn
    async def send_to_honcho(self, task: str) -> int:
        return await honcho.send_queued(self._runtime)

    @activity.defn
    async def send_traces(self, task: str) -> int:
        from perdure.tracing import sending  # a worker with no collector loads none of OTLP's types

        return await sending.send_due(self._runtime)

    @activity.defn
    async def start_reviews(self, task: str) -> int:
        return await queueing.start_due(self._runtime)

    @activity.defn
    async def erase_reviews(self, task: str) -> int:
        return await forgetting.erase_reviews(self._runtime.db)

    @activity.defn
    async def compare_facts(self, task: str) -> int:
        return await added_facts.compare_due(self._runtime)
