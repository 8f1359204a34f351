"""The labelling server. Every API response carries the session's status."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.encoders import jsonable_encoder
from pydantic import BaseModel

from tpner.errors import TpnerError
from tpner.labelling.schemas import NextRequest, SearchRequest, TypeRequest, UpdateRequest
from tpner.labelling.session import ConflictError, Session
from tpner.serving.security import create_authorizer, reject_cross_site_request
from tpner.serving.transport import JsonResponse, create_base_app, read_body

_PAGE = Path(__file__).with_name("static") / "label.html"
_MAX_BODY_BYTES = 8_000_000


def create_labelling_app(session: Session, *, api_key: str | None = None) -> FastAPI:
    """Create the app, which closes `session` when it shuts down."""

    @asynccontextmanager
    async def close_on_shutdown(_: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(session.close)

    async def run_action(action: Callable[[], object]) -> JsonResponse:
        try:
            result = await asyncio.to_thread(action)
            status = await asyncio.to_thread(session.get_status)
        except ConflictError as error:
            return JsonResponse({"detail": str(error), "code": error.code}, 409)
        except TpnerError as error:
            return JsonResponse({"detail": str(error)}, 422)
        except OSError as error:
            return JsonResponse({"detail": str(error), "code": "writeFailed"}, 500)
        content = jsonable_encoder({"result": result, "status": status})
        return JsonResponse(content, headers={"Cache-Control": "no-store"})

    dependencies = [Depends(create_authorizer(api_key)), Depends(reject_cross_site_request)]
    api = APIRouter(prefix="/api", dependencies=dependencies)

    @api.get("/status")
    async def get_status() -> JsonResponse:
        return await run_action(lambda: None)

    @api.post("/next")
    async def get_next_task(request: Request) -> JsonResponse:
        body = await _read_body(request, NextRequest)
        return await run_action(partial(session.get_next_task, body.tab_id))

    @api.get("/texts/{text_id}")
    async def get_task(text_id: str) -> JsonResponse:
        return await run_action(partial(session.get_task, text_id))

    @api.put("/texts/{text_id}")
    async def update_text(text_id: str, request: Request) -> JsonResponse:
        body = await _read_body(request, UpdateRequest)
        return await run_action(partial(session.update_text, text_id, body))

    @api.post("/search")
    async def search_texts(request: Request) -> JsonResponse:
        body = await _read_body(request, SearchRequest)
        return await run_action(partial(session.search_texts, body.query))

    @api.post("/types")
    async def change_type(request: Request) -> JsonResponse:
        body = await _read_body(request, TypeRequest)
        return await run_action(partial(session.change_type, body.name, body.new_name))

    @api.post("/model")
    async def save_model() -> JsonResponse:
        return await run_action(session.save_model)

    app = create_base_app(_PAGE, lifespan=close_on_shutdown, openapi_url=None)
    app.include_router(api)
    return app


async def _read_body[Body: BaseModel](request: Request, schema: type[Body]) -> Body:
    message = f"A request body may hold {_MAX_BODY_BYTES:,} bytes."
    return await read_body(request, schema, max_bytes=_MAX_BODY_BYTES, size_message=message)
