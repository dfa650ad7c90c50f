"""SMS: Twilio's Messages API and its signed webhook. A chat is a phone number."""

import base64
import mimetypes
from datetime import datetime
from functools import partial

from aiohttp.web import HTTPForbidden, Request, Response
from twilio.base.exceptions import TwilioRestException
from twilio.http.async_http_client import AsyncTwilioHttpClient
from twilio.request_validator import RequestValidator
from twilio.rest import Client

from perdure.core.settings.gateway import Sms
from perdure.gateway import web
from perdure.gateway.adapter import Adapter, Outgoing
from perdure.gateway.faults import http_fault
from perdure.gateway.history import MOST_MESSAGES, History
from perdure.schemas.gateway import Attachment, Incoming


class SmsAdapter(Adapter[Sms]):
    limit = 1600
    pace = 1

    async def listen(self) -> None:
        self._token = self.keys["TWILIO_AUTH_TOKEN"]
        http = AsyncTwilioHttpClient(timeout=60)
        try:
            self._client = Client(self.settings.account_sid, self._token, http_client=http)
            self._client.api.base_url = self.settings.base_url
            self._history = History(self.inbox, self.fault)
            catch_up = partial(
                self._history.catch_up, self._read_since, [self.settings.canonical(self.settings.number)]
            )
            await web.serve_webhook(self.settings, self.inbox, self._webhook, catch_up)
        finally:
            await http.close()

    async def _webhook(self, request: Request) -> Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        signature = request.headers.get("x-twilio-signature", "")
        if not RequestValidator(self._token).validate(self.settings.public_url, form, signature):
            raise HTTPForbidden
        files = [
            _attachment(form[f"MediaUrl{n}"], form[f"MediaContentType{n}"]) for n in range(int(form.get("NumMedia", 0)))
        ]
        await self._receive(form["From"], form["MessageSid"], form.get("Body", ""), files)
        await self._history.advance()
        return Response(text="<Response/>", content_type="text/xml")

    async def _read_since(self, own: str, since: datetime) -> None:
        found = await self._client.messages.list_async(to=own, date_sent_after=since, limit=MOST_MESSAGES)
        for message in reversed(found):
            media = await message.media.list_async() if int(message.num_media or 0) else []
            files = [
                _attachment(self.settings.base_url + each.uri.removesuffix(".json"), each.content_type)
                for each in media
            ]
            await self._receive(message.from_, message.sid, message.body or "", files)

    async def _receive(self, number: str, sid: str, text: str, files: list[Attachment]) -> None:
        await self.inbox.receive(Incoming(chat=number, id=sid, account=number, text=text, attachments=files))

    async def send(self, message: Outgoing) -> None:
        own = self.settings.canonical(self.settings.number)
        await self._client.messages.create_async(to=message.chat, from_=own, body=message.text)

    async def download(self, attachment: Attachment) -> bytes:
        login = base64.b64encode(f"{self.settings.account_sid}:{self._token}".encode()).decode()
        return await web.fetch(attachment.reference, headers={"authorization": f"Basic {login}"})

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, TwilioRestException):
            return http_fault(error.status, error.msg)
        return error


def _attachment(url: str, media_type: str) -> Attachment:
    """Phones record their voice messages as AMR."""
    name = f"media{mimetypes.guess_extension(media_type) or ''}"
    return Attachment(reference=url, name=name, media_type=media_type, is_voice=media_type.startswith("audio/amr"))
