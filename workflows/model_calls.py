"""How a turn gets one reply from the model, through summaries, outages, fallbacks and waits for money."""

from temporalio import workflow

from perdure.workflows.calling import history_is_long, run_activity
from perdure.workflows.contract import ASK_MODEL, COMPACT, SUMMARISE, ModelOutcome, ModelRequest, TurnState
from perdure.workflows.labels import Labels
from perdure.workflows.wakes import Wakes


class ModelCalls:
    def __init__(self, state: TurnState, wakes: Wakes, labels: Labels) -> None:
        self._ref = state.ref
        self._wakes = wakes
        self._labels = labels
        self._steps = state.steps
        self._model = 0  # a turn stays with the fallback that it has switched to
        self._needs_summary = False

    async def ask(self) -> ModelOutcome:
        """The next reply, which either calls tools or ends the turn."""
        request = ModelRequest(self._ref, self._model)
        while True:
            seen = self._wakes.count
            if self._needs_summary:
                outcome = await run_activity(SUMMARISE, request, "Compact the context")
            else:
                outcome = await run_activity(ASK_MODEL, request, f"Model, step {self._steps + 1}")
            if outcome.next in ("tools", "end"):
                self._steps = outcome.step
                self._labels.note_reply(outcome.model, outcome.cost)
                return outcome

            request = await self._next_request(request, outcome, seen)
            # A wait for the provider is not broken off, since its count of failures lives here.
            if history_is_long() and not request.failures:
                workflow.continue_as_new(self._ref.turn)

    async def _next_request(self, request: ModelRequest, outcome: ModelOutcome, seen: int) -> ModelRequest:
        match outcome.next:
            case "retry":
                with self._labels.waiting_for("provider"):
                    await workflow.sleep(outcome.delay, summary="Wait for the provider")
                waited = request.waited + outcome.took + outcome.delay
                return ModelRequest(self._ref, self._model, request.failures + 1, waited)
            case "compact":
                await run_activity(COMPACT, request, "Compact the context")
                return request
            case "budget":
                with self._labels.waiting_for("budget"):
                    await self._wakes.wait(seen, outcome.delay or None, "Wait for the budget")
            case "fallback":
                self._model += 1
                self._needs_summary = False
            case "summarise":
                self._needs_summary = True
            case "ask":
                self._needs_summary = False
        return ModelRequest(self._ref, self._model)
