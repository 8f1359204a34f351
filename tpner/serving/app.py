"""The prediction service. Nothing here logs a request's text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request

from tpner.errors import TpnerError
from tpner.model import Model
from tpner.pipeline import analyze_texts
from tpner.records import Record
from tpner.serving.batcher import Batcher, OverloadError, PredictionError, Predictor
from tpner.serving.schemas import (
    MAX_ID_CHARACTERS,
    ErrorResponse,
    PredictOptions,
    PredictRequest,
    PredictResponse,
    TextItem,
    TypeDescription,
    TypesResponse,
)
from tpner.serving.security import create_authorizer
from tpner.serving.transport import STATIC_DIRECTORY, JsonResponse, create_base_app, read_body

MAX_TEXTS = 1000
_MAX_BYTES_PER_CHARACTER = 12
"""An emoji as two JSON escapes."""
_QUEUE_LENGTH = 2
"""In requests of the maximum size."""
_MODEL_CACHE_SIZE = 16
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        401: "The API key is missing or wrong.",
        408: "The body stopped arriving.",
        413: "Too many texts or characters.",
        422: "The body is malformed, an option is invalid, or a pattern timed out.",
        503: "The queue is full.",
    }.items()
}


def create_app(
    model: Model, *, api_key: str | None = None, max_characters: int = 20_000
) -> FastAPI:
    """Create the service. With no `api_key`, it accepts only requests addressed to loopback.

    Args:
        max_characters: The limit for all the texts of one request.
    """
    app = create_base_app(STATIC_DIRECTORY / "demo.html")
    batcher = Batcher(_create_predictor(model), capacity=_QUEUE_LENGTH * max_characters)
    types = _describe_model(model, max_characters)
    dependencies = [Depends(create_authorizer(api_key))]
    max_bytes = _MAX_BYTES_PER_CHARACTER * max_characters + 2 * MAX_ID_CHARACTERS * MAX_TEXTS
    size_message = (
        f"A request may hold {MAX_TEXTS:,} texts and {max_characters:,} characters. Split it."
    )

    @app.post(
        "/predict",
        response_model=PredictResponse,
        responses=_ERROR_RESPONSES,
        dependencies=dependencies,
        openapi_extra={"requestBody": _describe_request_body()},
    )
    async def predict_entities(request: Request) -> JsonResponse:
        """Find the entities in each text."""
        body = await read_body(
            request, PredictRequest, max_bytes=max_bytes, size_message=size_message
        )
        texts = [item if isinstance(item, str) else item.text for item in body.texts]
        if len(texts) > MAX_TEXTS or sum(map(len, texts)) > max_characters:
            raise HTTPException(413, size_message)
        options = PredictOptions(**body.model_dump(exclude={"texts"}))
        try:
            records = await batcher.predict(texts, options)
        except OverloadError as error:
            raise HTTPException(503, str(error), {"Retry-After": "1"}) from None
        except PredictionError as error:
            raise HTTPException(500, str(error)) from None
        except TpnerError as error:
            raise HTTPException(422, str(error)) from None
        return JsonResponse(
            {"results": list(map(_format_result, body.texts, records, strict=True))}
        )

    @app.get("/types", dependencies=dependencies)
    async def list_types() -> TypesResponse:
        """The model's entity types, and the limits of a request."""
        return types

    return app


def _create_predictor(model: Model) -> Predictor:
    @lru_cache(_MODEL_CACHE_SIZE)
    def get_typed_model(types: frozenset[str]) -> Model:
        return model.with_types(sorted(types))

    def predict_batch(texts: Sequence[str], options: PredictOptions) -> list[Record]:
        selected = get_typed_model(frozenset(options.types)) if options.types else model
        if options.threshold is not None:
            selected = selected.with_threshold(options.threshold)
        return analyze_texts(
            texts, selected, mask=options.mask, speakers=options.speakers, explain=options.explain
        )

    return predict_batch


def _format_result(item: str | TextItem, record: Record) -> dict[str, Any]:
    if isinstance(item, str) or item.id is None:
        return record.to_dict()
    return {"id": item.id, **record.to_dict()}


def _describe_request_body() -> dict[str, Any]:
    """The schema is inline in the route, so its references point into the route."""
    pointer = "#/paths/~1predict/post/requestBody/content/application~1json/schema"
    schema = PredictRequest.model_json_schema(ref_template=pointer + "/$defs/{model}")
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def _describe_model(model: Model, max_characters: int) -> TypesResponse:
    learned = model.schema.types
    return TypesResponse(
        method=model.manifest.method,
        threshold=model.threshold,
        explains=model.can_explain,
        max_texts=MAX_TEXTS,
        max_characters=max_characters,
        types=[
            TypeDescription(
                label=label,
                wording=learned[label].wording if label in learned else label,
                description=learned[label].description if label in learned else "",
                topic_words=[topic.word for topic in model.topics.get(label, ())],
            )
            for label in model.labels
        ],
    )
