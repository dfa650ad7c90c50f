"""Where a request marks its prefix for Claude's cache, which keeps nothing unless it is asked to."""

from perdure.core.settings.model import ModelChoice
from perdure.llm.types import AssistantMessage, Request


def takes_marks(model: ModelChoice, request: Request) -> bool:
    """Whether to mark a request. A cache write costs more than plain input, so one that nothing follows has none."""
    if not request.cache_key:
        return False
    if model.cache_marks is not None:
        return model.cache_marks
    return model.protocol == "messages" or (model.is_routed and "claude" in model.name.lower())


def marked_messages(request: Request) -> set[int]:
    """The last message, and the one on which the request before ended. With the system prompt's, that is three of four.

    The cache is searched only 20 blocks back from a mark, and a step with many calls adds more than that.
    """
    last = len(request.messages) - 1
    for at in range(last, 0, -1):
        if isinstance(request.messages[at], AssistantMessage):
            return {last, at - 1}
    return {last}
