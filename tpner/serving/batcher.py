"""Dynamic batching of concurrent requests."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tpner.errors import TpnerError
from tpner.records import Record
from tpner.serving.schemas import PredictOptions

log = logging.getLogger(__name__)

# Costs are in characters of plain prediction.
_TEXT_COST = 5
"""Added for each text, so that empty texts cannot queue without limit."""
_TYPE_COST = 10
"""Added for each type that a request names, which may have to be encoded."""
_EXPLAIN_COST_MULTIPLIER = 5

Predictor = Callable[[Sequence[str], PredictOptions], list[Record]]


class OverloadError(Exception):
    """The queue is full."""


class PredictionError(Exception):
    """Prediction failed for a reason other than the request."""


class _Request(NamedTuple):
    texts: Sequence[str]
    options: PredictOptions
    result: asyncio.Future[list[Record]]


class Batcher:
    """Batches the requests that arrived during the last batch, so a lone request never waits.

    Args:
        capacity: The maximum total cost of the requests that are accepted and not yet answered.
    """

    def __init__(self, predict: Predictor, *, capacity: int) -> None:
        self._predict, self._capacity = predict, capacity
        self._pending_cost = 0
        self._queue: list[_Request] = []
        self._worker: asyncio.Task[None] | None = None

    async def predict(self, texts: Sequence[str], options: PredictOptions) -> list[Record]:
        """Raises `TpnerError` if this request's own texts or options are at fault."""
        cost = sum(len(text) + _TEXT_COST for text in texts)
        cost *= _EXPLAIN_COST_MULTIPLIER if options.explain else 1
        cost += _TYPE_COST * len(options.types or ())
        if self._pending_cost and self._pending_cost + cost > self._capacity:
            raise OverloadError("The server is busy. Try again in a second.")
        request = _Request(texts, options, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        self._pending_cost += cost
        try:
            return await asyncio.shield(request.result)
        finally:
            self._pending_cost -= cost

    async def _drain_queue(self) -> None:
        while self._queue:
            options = self._queue[0].options
            if options.mask:  # A mention is masked in every text of its batch.
                batch = [self._queue.pop(0)]
            else:
                batch = [request for request in self._queue if request.options == options]
                self._queue = [request for request in self._queue if request.options != options]
            await self._run_batch(batch)

    async def _run_batch(self, batch: Sequence[_Request]) -> None:
        texts = [text for request in batch for text in request.texts]
        try:
            records = await asyncio.to_thread(self._predict, texts, batch[0].options)
        except Exception as error:
            if len(batch) > 1:  # Isolate the request that failed.
                for request in batch:
                    await self._run_batch([request])
            else:
                batch[0].result.set_exception(_sanitize_error(error))
            return
        offset = 0
        for request in batch:
            request.result.set_result(records[offset : offset + len(request.texts)])
            offset += len(request.texts)


def _sanitize_error(error: Exception) -> Exception:
    """An unexpected error's message could quote a customer's text, so only its type is logged."""
    if isinstance(error, TpnerError):
        return error
    cause = f"Prediction failed with {type(error).__name__}."
    log.error("%s", cause)
    return PredictionError(f"{cause} `tpner predict` on the same texts shows the details.")
