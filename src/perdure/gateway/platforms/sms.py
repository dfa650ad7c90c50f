"""SMS: Twilio's Messages API and its signed webhook. A chat is a phone number."""

import base64
import mimetypes

from aiohttp.web import HTTPForbidden, Request, Response
from twilio.base.exceptions import TwilioRestException
from twilio.http.async_http_client import AsyncTwilioHttpClient
from twilio.request_validator import RequestValidator
from twilio.rest import Client

from perdure.core.settings.gateway import Sms
from perdure.gateway import web
from perdure.gateway.adapter import Adapter, Outgoing
from perdure.gateway.faults import http_fault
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
            await web.serve_webhook(self.settings, self.inbox, self._webhook)
        finally:
            await http.close()

    async def _webhook(self, request: Request) -> Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        signature = request.headers.get("x-twilio-signature", "")
        if not RequestValidator(self._token).validate(self.settings.public_url, form, signature):
            raise HTTPForbidden
        files = [
            Attachment(
                reference=form[f"MediaUrl{n}"], name=f"media{mimetypes.guess_extension(kind) or ''}", media_type=kind
            )
            for n in range(int(form.get("NumMedia", 0)))
            for kind in [form[f"MediaContentType{n}"]]
        ]
        number = form["From"]
        text = form.get("Body", "")
        await self.inbox.receive(
            Incoming(chat=number, id=form["MessageSid"], account=number, text=text, attachments=files)
        )
        return Response(text="<Response/>", content_type="text/xml")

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
