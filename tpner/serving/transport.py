"""HTTP plumbing: bounded request bodies, static pages and the server process."""

import asyncio
import codecs
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from tpner.formats.fields import to_json

STATIC_DIRECTORY = Path(__file__).with_name("static")
_READ_TIMEOUT_SECONDS = 5
"""Between two chunks of a body. It also bounds how long a stalled client delays shutdown."""
_SHUTDOWN_TIMEOUT_SECONDS = 20
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; connect-src 'self'; script-src 'self'; style-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class JsonResponse(JSONResponse):
    """Writes a lone surrogate, which UTF-8 cannot encode, as its JSON escape."""

    def render(self, content: Any) -> bytes:
        return to_json(content).encode(errors="backslashreplace")


def create_base_app(page: Path, **options: Any) -> FastAPI:
    """Create an app that serves `page` at /, and its directory and the shared files at /static."""
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(title="tpner", version=version("tpner"), docs_url=None, redoc_url=None, **options)
    files = {path.name: path for path in [*STATIC_DIRECTORY.iterdir(), *page.parent.iterdir()]}

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return await get_static_file(page.name)

    @app.get("/static/{name}", include_in_schema=False)
    async def get_static_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        media_type = _MEDIA_TYPES.get(files[name].suffix)
        return Response(files[name].read_bytes(), headers=_PAGE_HEADERS, media_type=media_type)

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        """Responds once the model is loaded. It needs no key."""
        return {"status": "ok"}

    return app


async def read_body[Body: BaseModel](
    request: Request, schema: type[Body], *, max_bytes: int, size_message: str
) -> Body:
    """Parse a JSON body. FastAPI's own parsing has no size limit, and precedes authorization."""
    body = bytearray()
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(_READ_TIMEOUT_SECONDS) as timeout:
            async for chunk in request.stream():
                timeout.reschedule(loop.time() + _READ_TIMEOUT_SECONDS)
                body += chunk
                if len(body) > max_bytes:
                    raise HTTPException(413, size_message)
        return schema.model_validate_json(body.removeprefix(codecs.BOM_UTF8))
    except TimeoutError:
        detail = f"No part of the body arrived for {_READ_TIMEOUT_SECONDS} seconds."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(400, "The body is incomplete.") from None
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"])) or "The body must be a UTF-8 JSON object"
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise HTTPException(422, f"{location}: {cause}.") from None


def run_server(app: FastAPI, *, host: str, port: int) -> None:
    """Serve `app` until SIGINT or SIGTERM."""
    import uvicorn

    uvicorn.run(
        app,
        host=host,
        port=port,
        workers=1,  # Otherwise uvicorn reads WEB_CONCURRENCY. One process uses every core.
        access_log=False,  # It would record whatever a client puts in a URL.
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
