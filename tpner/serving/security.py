"""Access control: an API key, or else loopback only, and no writes from other sites' pages."""

import ipaddress
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tpner.errors import ConfigError

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def check_listen_address(host: str, api_key: str | None) -> None:
    """Raise unless a server may listen on `host` with `api_key`."""
    if not api_key and not is_loopback(host):
        raise ConfigError(
            f"Other machines can reach --host {host!r}, so it needs an API key. Set TPNER_API_KEY."
        )
    if api_key and not re.fullmatch(r"[!-~]+", api_key):
        raise ConfigError("The API key goes in an HTTP header. Use ASCII only, with no spaces.")


def create_authorizer(api_key: str | None) -> Callable[..., Awaitable[None]]:
    """Return a dependency that requires `api_key`, or a loopback Host header if there is none."""

    async def authorize_request(request: Request, bearer: _Bearer) -> None:
        if api_key:
            credentials = bearer.credentials if bearer else ""
            if not secrets.compare_digest(credentials.encode(), api_key.encode()):
                detail = "Send the API key in the header Authorization: Bearer KEY."
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        elif not is_loopback(re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]")):
            # Prevents DNS rebinding, where a web page points its own name at 127.0.0.1.
            raise HTTPException(403, "Address this server as localhost, or give it an API key.")

    return authorize_request


async def reject_cross_site_request(request: Request) -> None:
    """Prevent cross-site request forgery.

    A page of another origin can send JSON only after a CORS preflight, which is never granted.
    """
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_same_origin = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        host = headers.get("host")
        is_same_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not is_same_origin:
        raise HTTPException(403, "Requests from pages of other sites are not accepted.")
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method != "GET" and media_type != "application/json":
        raise HTTPException(415, "Content-Type must be application/json.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
