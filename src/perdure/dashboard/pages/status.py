"""Status: the services, the chat platforms and what `doctor` finds. And the way into the Temporal UI."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from perdure.core.errors import NotFoundError, UnavailableError
from perdure.core.temporal_pages import list_of, page_of
from perdure.core.workflow_names import TURN
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Owner, TheSite
from perdure.dashboard.temporal_ui import OPENING

router = APIRouter()


@router.get("/status")
async def status(client: Owner) -> Response:
    """It does not wait for a stack that is away, since that is what it is to show."""
    client = client.impatient()
    services = await client.stack.services()
    try:
        health = await client.stack.health()
        backlog = {each.platform: each for each in await client.gateway.backlog()}
    except UnavailableError as error:
        return page("status", services=services, health=None, problem=str(error), backlog={})
    return page("status", services=services, health=health, problem="", backlog=backlog)


@router.get("/status/doctor")
async def doctor(client: Owner) -> Response:
    return page("doctor", findings=await client.stack.doctor())


@router.get("/temporal")
async def temporal(client: Owner, site: TheSite, request: Request, subject: str = "") -> Response:
    """`subject` is a turn or a session."""
    services = await client.stack.services()
    if not services.temporal_ui:
        raise NotFoundError("Temporal is external. Set temporal.ui in config.toml to the address of its UI.")
    path = list_of(services.namespace, f'WorkflowType="{TURN}"')
    if subject:
        path = page_of(subject, services.namespace, services.queue)
    if not services.is_temporal_embedded:
        return RedirectResponse(services.temporal_ui.rstrip("/") + path, 303)
    if request.url.hostname not in ("127.0.0.1", "localhost"):
        port = site.addresses.temporal_port
        raise NotFoundError(
            f"The Temporal UI is only on Perdure's own machine, or through a tunnel to its port {port}."
        )
    opening = f"{OPENING}?{urlencode({'namespace': services.namespace})}#{path}"
    return RedirectResponse(f"http://{request.url.hostname}:{site.addresses.temporal_port}{opening}", 303)
