"""Logging in with a one-time link, and out."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from perdure.dashboard.guard import LOGGED_OUT
from perdure.dashboard.logins import LOGIN_SECONDS
from perdure.dashboard.rendering import problem
from perdure.dashboard.site import Done, TheSite

router = APIRouter()


@router.get("/login")
async def login(site: TheSite, request: Request, code: str = "") -> Response:
    """The key goes in the fragment, which reaches the page's script and no server."""
    credentials = site.logins.redeem(code)
    if not credentials:
        return problem(request, 401, f"That link has been used, or has expired. {LOGGED_OUT}")
    then = "&then=temporal" if credentials.to_temporal else ""
    response = RedirectResponse(f"/#key={credentials.key}{then}", 303)
    is_secure = site.addresses.settings.url.lower().rstrip("/") == f"https://{request.headers['host'].lower()}"
    response.set_cookie(site.cookie, credentials.cookie, LOGIN_SECONDS, httponly=True, secure=is_secure, samesite="lax")
    return response


@router.post("/logout")
async def logout(site: TheSite, request: Request, response: Response) -> Done:
    site.logins.end(request.cookies[site.cookie])
    response.delete_cookie(site.cookie)
    return Done(go="/")
