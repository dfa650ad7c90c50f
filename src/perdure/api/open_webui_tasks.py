"""Open WebUI's requests for a chat's title, tags and the like. Each gets one model call, with no session or tools."""

import uuid

from fastapi import Response

from perdure.api.answers import CompletionUsage
from perdure.api.errors import error_response
from perdure.api.messages import ChatCompletionRequest
from perdure.api.writer import CompletionWriter
from perdure.client import Client
from perdure.core.errors import PerdureError, UnavailableError, UsageError

# Open WebUI marks these requests in no way, so they are known by the prompts in its config.py (version 0.12.4).
_HEADING = "### Task:"
_QUOTED_CHAT = "<chat_history>"
# These two quote the chat without the tag: the summary for compaction, and the emoji in a voice call.
_OTHER_OPENINGS = (f"{_HEADING}\nSummarize the conversation history", "Your task is to reflect the speaker's likely")
# A user's question about attached files has the heading too, and those files may hold anything.
_QUESTION_OPENING = f"{_HEADING}\nRespond to the user query"


def is_task(request: ChatCompletionRequest) -> bool:
    if request.stream or request.tools or len(request.dialogue) != 1:
        return False
    message = request.dialogue[0]
    if message.role != "user" or message.images or message.text.startswith(_QUESTION_OPENING):
        return False
    if message.text.startswith(_OTHER_OPENINGS):
        return True
    return message.text.startswith(_HEADING) and _QUOTED_CHAT in message.text


async def answer(client: Client, request: ChatCompletionRequest) -> Response:
    text = request.dialogue[0].text
    try:
        done = await client.completions.plain(
            text, instructions=request.instructions, answer_schema=request.answer_schema
        )
    except (UsageError, UnavailableError):
        raise
    except PerdureError as error:
        return error_response(502, "failed", str(error))
    usage = CompletionUsage.counting(
        prompt=done.usage.prompt_tokens,
        completion=done.usage.completion_tokens,
        cached=done.usage.cached_tokens,
    )
    return CompletionWriter(uuid.uuid4().hex, request).whole(done.text, calls=(), usage=usage, headers={})
