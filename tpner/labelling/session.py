"""A labelling session: the pool of texts, the store and the learner, behind one lock."""

import logging
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from tpner.errors import DataError, TpnerError
from tpner.labelling.estimate import count_matches, estimate_f1
from tpner.labelling.learner import Learner
from tpner.labelling.ordering import RANKING_INTERVAL, TextQueue
from tpner.labelling.schemas import Annotation, SearchHit, Status, Task, UpdateRequest
from tpner.labelling.store import LabelStore, compute_text_id
from tpner.labelling.suggester import TrainingData
from tpner.records import Entity, Record
from tpner.suggestion import add_suggestions
from tpner.templates.schema import GivenType, PartialSchema
from tpner.text.tokens import tokenize

log = logging.getLogger(__name__)

_RESERVATION_SECONDS = 600
_MAX_SEARCH_HITS = 50
_MAX_COLUMN_CHARACTERS = 200


class ConflictError(TpnerError):
    """A request does not fit the session's state. The page translates `code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Session:
    """Thread-safe.

    Args:
        pool: Distinct texts to label. Labels that they have are shown, but are not yet gold.
        schema: The definitions of the types, by their ids or names.
        is_random: Show the texts in random order, as a test set requires.
    """

    def __init__(
        self,
        pool: Iterable[Record],
        store: LabelStore,
        learner: Learner,
        schema: PartialSchema,
        *,
        is_random: bool = False,
        seed: int = 0,
    ) -> None:
        self._pool = {compute_text_id(record.text): record for record in pool}
        self._store, self._learner, self._schema = store, learner, schema
        self._queue, self._is_random = TextQueue(self._pool, seed=seed), is_random
        self._lock = threading.RLock()
        self._reservations: dict[str, tuple[str, float]] = {}
        """By tab id, the text that the tab shows and when its reservation expires."""
        self._ranker = ThreadPoolExecutor(1, "ranking")
        self._ranking: Future[None] | None = None
        self._shown_since_ranking = RANKING_INTERVAL
        self._synchronized_version = -1
        with self._synchronize():
            if not is_random:
                self._queue.rank_sample(None, self._get_done_ids(), list(store.records.values()))

    def get_next_task(self, tab_id: str) -> Task | None:
        """Each tab gets its own text, and the same one until it is accepted or skipped."""
        with self._synchronize():
            done, now = self._get_done_ids(), time.monotonic()
            text_id, _ = self._reservations.pop(tab_id, (None, 0))
            self._reservations = {tab: r for tab, r in self._reservations.items() if r[1] > now}
            if text_id is None or text_id in done:
                reserved = {reserved_id for reserved_id, _ in self._reservations.values()}
                text_id = next(self._queue.iterate_pending(done | reserved), None)
                text_id = text_id or next(self._queue.iterate_pending(done), None)
            if text_id is None:
                return None
            self._reservations[tab_id] = text_id, now + _RESERVATION_SECONDS
            task = self.get_task(text_id)
            self._schedule_ranking(done | {text_id})
            return task

    def get_task(self, text_id: str) -> Task:
        with self._synchronize():
            record, types = self._get_record(text_id), self._store.state.types
            if text_id not in self._store.records:
                record = _rename_input_labels(record, types)
            try:
                predicted = self._learner.suggest_entities(record.text)
            except TpnerError as error:  # Such as a pattern's timeout. The text can be labelled.
                log.warning("No suggestions for a text: %s", error)
                predicted = []
            entities = add_suggestions(record, predicted).entities
            spans = [entity.key for entity in entities]
            had_labels = record.annotated_labels or any(e.score is None for e in entities)
            return Task(
                id=text_id,
                text=record.text,
                columns={
                    name: str(value)[:_MAX_COLUMN_CHARACTERS]
                    for name, value in record.fields.items()
                    if value not in (None, "", record.text)
                },
                stored=self._get_annotation(text_id),
                spans=spans,
                suggestions=None if had_labels else spans,
                labels=list(types),
            )

    def update_text(self, text_id: str, update: UpdateRequest) -> Annotation:
        """Store an annotation durably, and return it in its stored form."""
        with self._synchronize():
            record, annotation = self._get_record(text_id), update.annotation
            labels = {*annotation.annotated_labels, *(label for *_, label in annotation.spans)}
            if unknown := labels - self._store.state.types.keys():
                raise ConflictError("typesChanged", f"There is no type {min(unknown)!r}.")
            entities = tuple(Entity(*span) for span in set(annotation.spans))
            record = replace(record, entities=entities, annotated_labels=frozenset(labels))
            if any(not entity.text.strip() for entity in record.entities):
                raise DataError("A span holds only white space.")
            is_accepted = annotation.state == "accepted"
            target = _to_annotation(record) if is_accepted else Annotation(state=annotation.state)
            # `target` is already stored when a request whose response was lost is repeated.
            if self._get_annotation(text_id) not in (update.previous, target):
                raise ConflictError("textChanged", "This text was changed in another tab.")
            self._pool.setdefault(text_id, record)  # So that an undo can restore any text.
            self._store.put_text(
                text_id,
                record if is_accepted else None,
                is_skipped=annotation.state == "skipped",
                suggestions=update.suggestions if is_accepted else None,
            )
            return target

    def search_texts(self, query: str) -> list[SearchHit]:
        """Find accepted and skipped texts by text, column, type or "skipped", the latest first."""
        with self._synchronize():
            skipped = [text_id for text_id in self._store.state.skipped if text_id in self._pool]
            terms = _fold_text(query).split()

            def is_match(text_id: str) -> bool:
                record = self._get_record(text_id)
                parts = [record.text, *record.fields.values(), *(e.label for e in record.entities)]
                if text_id not in self._store.records:
                    parts.append("skipped 已跳过")
                content = _fold_text("\n".join(map(str, parts)))
                return all(term in content for term in terms)

            matches = filter(is_match, reversed([*skipped, *self._store.records]))
            return [
                SearchHit(id=i, text=self._get_record(i).text, stored=self._get_annotation(i))
                for i in islice(matches, _MAX_SEARCH_HITS)
            ]

    def change_type(self, name: str | None, new_name: str | None) -> None:
        """Add `new_name`, remove `name`, or with both rename."""
        with self._synchronize():
            types = self._store.state.types
            if new_name is not None and not tokenize(new_name):
                raise DataError(f"The type name {new_name!r} has no visible character.")
            if new_name in types:
                raise ConflictError("typeExists", f"The type {new_name!r} already exists.")
            if name is None and new_name:
                self._store.add_type(new_name)
            elif name is None or name not in types:
                raise ConflictError("typesChanged", f"There is no type {name!r}.")
            elif new_name is None and self._count_mentions()[name]:
                raise ConflictError("typeInUse", f"The type {name!r} has mentions.")
            else:
                self._store.rename_type(name, new_name)

    def save_model(self) -> None:
        with self._synchronize():
            if not self._count_mentions():
                raise ConflictError("nothingToTrain", "No accepted text has an entity.")
            self._learner.save_model()

    def get_status(self) -> Status:
        with self._synchronize():
            store, counts = self._store, self._count_mentions()
            return Status(
                output=str(store.path),
                type_counts=[(name, counts[name]) for name in store.state.types],
                accepted_count=len(store.records),
                skipped_count=len(store.state.skipped),
                pending_count=len(self._pool) - sum(i in self._pool for i in self._get_done_ids()),
                estimate=estimate_f1(count_matches(store)),
                learner=self._learner.status,
            )

    def wait_until_idle(self) -> None:
        """Wait for ranking and training in the background, as a repeatable simulation must."""
        if self._ranking:
            self._ranking.result()
        self._learner.wait_until_idle()

    def close(self) -> None:
        with self._lock:
            self._store.close()
        self._ranker.shutdown(cancel_futures=True)
        self._learner.close()

    @contextmanager
    def _synchronize(self) -> Iterator[None]:
        """Hold the lock, with the store current with the disk and the learner with the store."""
        with self._lock:
            store = self._store
            store.reload_if_modified()
            if store.version != self._synchronized_version:
                self._learner.update_data(self._collect_training_data())
                self._synchronized_version = store.version
            yield

    def _collect_training_data(self) -> TrainingData:
        definitions, type_ids = dict(self._schema.types or {}), self._store.state.types
        by_id = {name: definitions.pop(type_id, None) for name, type_id in type_ids.items()}
        types = {name: by_id[name] or definitions.get(name) or GivenType() for name in type_ids}
        return TrainingData(
            records=list(self._store.records.values()),
            schema=self._schema.model_copy(update={"types": types}),
            type_ids=type_ids,
            version=self._store.version,
        )

    def _schedule_ranking(self, done: set[str]) -> None:
        self._shown_since_ranking += 1
        is_idle = self._ranking is None or self._ranking.done()
        if not self._is_random and is_idle and self._shown_since_ranking >= RANKING_INTERVAL:
            self._shown_since_ranking = 0
            model, labelled = self._learner.get_model(), list(self._store.records.values())
            self._ranking = self._ranker.submit(self._queue.rank_sample, model, done, labelled)

    def _get_record(self, text_id: str) -> Record:
        if record := self._store.records.get(text_id) or self._pool.get(text_id):
            return record
        raise ConflictError("unknownText", f"This session has no text with id {text_id!r}.")

    def _get_annotation(self, text_id: str) -> Annotation:
        if record := self._store.records.get(text_id):
            return _to_annotation(record)
        return Annotation(state="skipped" if text_id in self._store.state.skipped else "pending")

    def _get_done_ids(self) -> set[str]:
        return {*self._store.records, *self._store.state.skipped}

    def _count_mentions(self) -> Counter[str]:
        return Counter(e.label for record in self._store.records.values() for e in record.entities)


def _to_annotation(record: Record) -> Annotation:
    return Annotation(
        state="accepted",
        spans=tuple(entity.key for entity in record.entities),
        annotated_labels=tuple(sorted(record.annotated_labels or ())),
    )


def _rename_input_labels(record: Record, types: dict[str, str]) -> Record:
    """Give labels from the input file their types' current names."""
    names = {type_id: name for name, type_id in types.items()} | {name: name for name in types}
    entities = [replace(e, label=names[e.label]) for e in record.entities if e.label in names]
    annotated = frozenset(names[label] for label in record.annotated_labels or () if label in names)
    return replace(record, entities=tuple(entities), annotated_labels=annotated)


def _fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
