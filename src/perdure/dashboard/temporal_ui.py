"""The embedded Temporal UI behind the dashboard's login, with Perdure's columns and a codec for the text."""

import httpx2
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from perdure.client import Client
from perdure.core import workflow_names as names
from perdure.core.errors import NotFoundError, UnavailableError
from perdure.dashboard import codec
from perdure.dashboard.codec import Payloads
from perdure.dashboard.rendering import PRIVATE, STATIC, page
from perdure.dashboard.site import Owner, TheSite

router = APIRouter()

OPENING = "/perdure/open"
_COLUMNS = [
    "Status",
    names.TITLE_ATTRIBUTE,
    names.KIND_ATTRIBUTE,
    names.WAITS_ATTRIBUTE,
    names.COST_ATTRIBUTE,
    names.MODEL_ATTRIBUTE,
    "Workflow ID",
    "Start",
]
_PASSED_ON = ("accept", "content-type", "x-csrf-token", "caller-type", "sec-fetch-site")
_PASSED_BACK = ("content-type", "set-cookie", "location", "content-security-policy", "last-modified")


class Upstream:
    """Its address is remembered, so that the UI can be read while the worker is away."""

    def __init__(self) -> None:
        self._address = ""
        self._http = httpx2.AsyncClient(trust_env=False, verify=False, timeout=httpx2.Timeout(120, connect=5))

    async def relay(self, client: Client, request: Request, own_cookie: str) -> httpx2.Response:
        self._address = self._address or await _address_of_ui(client)
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        headers["cookie"] = "; ".join(
            f"{name}={value}" for name, value in request.cookies.items() if name != own_cookie
        )
        target = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        url = httpx2.URL(self._address).copy_with(raw_path=target.removesuffix(b"?"))
        try:
            return await self._http.request(request.method, url, headers=headers, content=await request.body())
        except httpx2.TransportError as error:
            self._address = ""  # it may have moved
            raise UnavailableError("Temporal is not answering.") from error


async def _address_of_ui(client: Client) -> str:
    services = await client.stack.services()
    if not services.is_temporal_embedded or not services.temporal_ui:
        raise NotFoundError("Temporal is a server of your own, which has its own UI.")
    return services.temporal_ui


@router.get(OPENING)
async def opening(namespace: str = "default") -> Response:
    """The UI keeps its columns in the browser, where only a page of its own origin can set them."""
    return page("temporal", namespace=namespace, columns=",".join(_COLUMNS))


@router.get("/perdure/temporal.js")
async def opening_script() -> Response:
    return FileResponse(STATIC / "temporal.js")


@router.post("/perdure/codec/decode")
async def decode(client: Owner, body: Payloads) -> Payloads:
    return Payloads(payloads=[await codec.decoded(client, payload) for payload in body.payloads])


@router.post("/perdure/codec/encode")
async def encode(body: Payloads) -> Payloads:
    return body


@router.api_route("/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def relay(client: Owner, site: TheSite, request: Request, path: str) -> Response:
    upstream: Upstream = request.app.state.upstream
    answer = await upstream.relay(client, request, site.cookie)
    if path == "api/v1/settings" and answer.is_success:
        own_codec = {"Endpoint": f"http://{request.headers['host']}/perdure/codec"}
        return JSONResponse(answer.json() | {"Codec": own_codec}, headers=PRIVATE)
    response = Response(answer.content, answer.status_code)
    if path.startswith("api/"):
        response.headers.update(PRIVATE)
    for name, value in answer.headers.multi_items():
        if name in _PASSED_BACK:
            response.headers.append(name, value)
    return response
