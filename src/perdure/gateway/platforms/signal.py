"""Signal: a signal-cli-rest-api server in json-rpc mode. A chat is a phone number, a UUID or group.ID."""

import base64
import json
import logging
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import aiohttp

from perdure.core.errors import LimitError
from perdure.core.settings.gateway import Signal
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, PlatformError, RefusedError
from perdure.schemas.gateway import Attachment, Contact, Incoming, Quote

log = logging.getLogger(__name__)
_LONG_TEXT = "text/x-signal-plain"  # the whole of a message of over 2,000 bytes, whose `message` is only its start
_UNREADABLE = {"sticker": "a sticker", "pollCreate": "a poll", "payment": "a payment"}
_MOST_NAMES = 20  # that are looked up for one message
_PATIENCE = aiohttp.ClientTimeout(15)

# The server answers 400 to every failure but a rate limit, so only its words, or signal-cli's, tell them apart.
_NEVER = re.compile(
    r"Couldn't process request|Invalid (identifier|phone number|group|Signal group|recipient)|AttachmentInvalid"
    r"|is not registered|Unregistered user|untrusted|Group not found|not a member in group|not allowed to send",
    re.I,
)
_OFFLINE = re.compile(
    r"Failed to send message"  # signal-cli cannot reach Signal
    r"|write tcp|not registered with JSON-RPC|Specified account does not exist"  # signal-cli is not up yet
)


class SignalAdapter(Adapter[Signal]):
    limit = 2000
    measure = staticmethod(markup.utf8_bytes)  # a longer text travels as an attachment

    async def listen(self) -> None:
        self._base = self.settings.base_url.rstrip("/")
        self._number = self.settings.canonical(self.settings.number)
        self._introduced: set[str] = set()
        self._people: dict[str, list[dict[str, Any]]] = {}  # the listings that were fetched for the present message
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{self._base}/v1/receive/{self._number}", heartbeat=30) as socket,
        ):
            await self._introduce()
            self.inbox.connected()
            async for frame in socket:
                await self._message(json.loads(frame.data).get("envelope", {}))

    async def _introduce(self) -> None:
        """Have signal-cli look up the numbers that are let in, so that it knows their UUIDs when they write."""
        numbers = {each for each in await self.inbox.accounts() if each.startswith("+")} - self._introduced
        if numbers and await self._listing(f"search/{self._number}", [("numbers", each) for each in sorted(numbers)]):
            self._introduced |= numbers

    async def _listing(self, path: str, query: Any = None) -> list[dict[str, Any]]:
        try:
            return list(await web.call("GET", f"{self._base}/v1/{path}", params=query, timeout=_PATIENCE))
        except (PlatformError, aiohttp.ClientError, TimeoutError) as error:
            log.warning("signal: %s failed: %s", path.partition("/")[0], error)
            return []

    async def _person(self, uuid: str) -> dict[str, Any]:
        """What signal-cli knows of somebody: a number, even one that is hidden now, and a name."""
        for path, query in (("contacts", {"all_recipients": "true"}), ("identities", None)):
            if path not in self._people:
                self._people[path] = await self._listing(f"{path}/{self._number}", query)
            for person in self._people[path]:
                if person.get("uuid") == uuid:
                    return person
        return {}

    async def _message(self, envelope: dict[str, Any]) -> None:
        edit = envelope.get("editMessage") or {}
        if not (data := edit.get("dataMessage") or envelope.get("dataMessage")):
            return
        self._people.clear()
        uuid = envelope.get("sourceUuid")
        number = envelope.get("sourceNumber")
        if not number:
            await self._introduce()  # it may have been let in since the connection was made
            number = (await self._person(envelope["sourceUuid"])).get("number")
        account, *aliases = filter(None, [number, uuid])
        group = (data.get("groupInfo") or {}).get("groupId")
        group = group and f"group.{base64.b64encode(group.encode()).decode()}"
        incoming = Incoming(
            chat=group or account,
            id=f"{account} {envelope['timestamp']}",
            account=account,
            aliases=aliases,
            name=envelope.get("sourceName") or "",
            text=await self._with_names(await self._whole_text(data), data),
            group=group,
            attachments=[
                _attachment(each) for each in data.get("attachments") or [] if each["contentType"] != _LONG_TEXT
            ],
            reply_to=await self._quote(data["quote"]) if data.get("quote") else None,
            contacts=[_contact(card) for card in data.get("contacts") or []],
            edits=f"{account} {edit['targetSentTimestamp']}" if edit else "",
            unsupported=next((words for kind, words in _UNREADABLE.items() if data.get(kind)), ""),
        )
        is_named = any(each.get("number") == self._number for each in data.get("mentions") or [])
        incoming.addressed = is_named or bool(incoming.reply_to and incoming.reply_to.by_agent)
        await self.inbox.receive(incoming)

    async def _whole_text(self, data: dict[str, Any]) -> str:
        for each in data.get("attachments") or []:
            if each["contentType"] == _LONG_TEXT:
                with suppress(PlatformError, LimitError):
                    return (await self.download(_attachment(each))).decode(errors="replace")
        return data.get("message") or ""

    async def _with_names(self, text: str, data: dict[str, Any]) -> str:
        """A mention is one placeholder character in the text."""
        changes = []
        for mention in (data.get("mentions") or [])[:_MOST_NAMES]:
            is_own = mention.get("number") == self._number
            name = "" if is_own else f"@{await self._name(mention.get('uuid'), mention.get('number'))}"
            changes.append((mention.get("start", 0), mention.get("length", 1), name))
        return markup.spliced(text, changes)

    async def _name(self, uuid: str | None, number: str | None) -> str:
        person = await self._person(uuid) if uuid else {}
        names = [person.get("name"), person.get("profile_name"), (person.get("profile") or {}).get("given_name")]
        return next(filter(None, [*names, number]), "somebody")

    async def _quote(self, quoted: dict[str, Any]) -> Quote:
        by_agent = quoted.get("authorNumber") == self._number
        files = [f"[A file: {each.get('filename') or each['contentType']}]" for each in quoted.get("attachments") or []]
        return Quote(
            id=str(quoted["id"]),
            author="" if by_agent else await self._name(quoted.get("authorUuid"), quoted.get("authorNumber")),
            by_agent=by_agent,
            text="\n".join([await self._with_names(quoted.get("text") or "", quoted), *files]),
        )

    async def _post(self, message: Outgoing, attachments: list[str]) -> str | None:
        """Returns its timestamp, which the server gives in an object up to version 0.100, and in a list after it."""
        body = {
            "number": self._number,
            "recipients": [message.chat],
            "message": message.text,
            "base64_attachments": attachments,
        }
        found = re.search(r'"timestamp":\s*"?(\d+)', await web.submit("POST", f"{self._base}/v2/send", json=body))
        return found[1] if found else None

    async def send(self, message: Outgoing) -> str | None:
        return await self._post(message, [])

    async def typing(self, message: Outgoing) -> None:
        await web.submit("PUT", f"{self._base}/v1/typing-indicator/{self._number}", json={"recipient": message.chat})

    async def send_file(self, message: Outgoing, file: File) -> None:
        name = re.sub("[;,]", "_", file.name)
        content = base64.b64encode(file.content).decode()
        await self._post(message, [f"data:{file.media_type};filename={name};base64,{content}"])

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(f"{self._base}/v1/attachments/{quote(attachment.reference, safe='')}")

    def fault(self, error: Exception) -> Exception:
        if not isinstance(error, RefusedError) or _NEVER.search(str(error)):
            return error
        if error.status == 404 or _OFFLINE.search(str(error)):  # a 404 is from a proxy whose server is away
            return NotSentError(str(error))
        if error.status == 400:
            return PlatformError(str(error))
        return error


def _attachment(file: dict[str, Any]) -> Attachment:
    """signal-cli does not say which sound is a voice note. One has no name, or that which the app makes up."""
    name = file.get("filename") or ""
    is_voice = file["contentType"].startswith("audio/") and (not name or name.lower().startswith(("signal-", "voice")))
    return Attachment(reference=file["id"], name=name or file["id"], media_type=file["contentType"], is_voice=is_voice)


def _contact(card: dict[str, Any]) -> Contact:
    name = card.get("name") or {}
    details = [each["value"] for kind in ("phone", "email") for each in card.get(kind) or []]
    return Contact(
        name=" ".join(filter(None, [name.get("given"), name.get("family")])) or name.get("nickname") or "",
        details=details,
    )
