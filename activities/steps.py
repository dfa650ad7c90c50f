"""A step's activities. The model call and the tool call may find that their work has had a head start."""

from dataclasses import replace
from functools import partial

from temporalio import activity

from perdure.activities import head_starts
from perdure.activities.adapter import adapter
from perdure.agent import model_step, tool_step
from perdure.core import requests as r
from perdure.runtime.process import Runtime


@adapter(r.ASK_MODEL)
async def ask_model(runtime: Runtime, request: r.ModelRequest) -> r.ModelOutcome:
    return await head_starts.join(runtime, request) or await model_step.ask(runtime, request)


@adapter(r.SUMMARISE)
async def summarise(runtime: Runtime, request: r.ModelRequest) -> r.ModelOutcome:
    return await model_step.summarise(runtime, request)


@adapter(r.COMPACT)
async def compact(runtime: Runtime, request: r.ModelRequest) -> bool:
    """A workflow that 0.1.0 left here goes on to its next step, which asks for the summary again."""
    return False


@adapter(r.RUN_TOOL)
async def run_tool(runtime: Runtime, request: r.CallRequest) -> r.CallOutcome:
    outcome: r.CallOutcome | None = await head_starts.join(runtime, replace(request, then=None))
    # A wait for the user is looked at afresh, since the decision may have come meanwhile.
    if not outcome or outcome.next not in ("done", "slow"):
        outcome = await tool_step.run(runtime, request)
    # A model call cannot be attached to, so it begins early only if its activity is bound to come to this worker.
    if request.then and outcome.next == "done" and runtime.eager and not activity.is_worker_shutdown():
        head_starts.give(runtime, request.then, partial(model_step.ask, runtime, request.then))
    return outcome
