"""A model of any method: from users' texts to records, and to and from a directory."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

from tpner import storage
from tpner.config import format_unknown_name
from tpner.errors import ConfigError, DataError
from tpner.inference.recognizer import LoadRequest, OpenRecognizer, PromptRanker, Recognizer
from tpner.lda.topics import Topics
from tpner.postprocessing import build_entities
from tpner.records import Entity, Explanation, Record, check_length
from tpner.storage import Manifest, Metadata
from tpner.templates.schema import PartialSchema, Schema, SchemaSource, TypesSource, read_schema
from tpner.text.examples import align_records, split_example
from tpner.text.segments import split_at_gaps
from tpner.text.spans import Span, decode_spans
from tpner.text.tokens import Tokens, compute_fingerprint, tokenize

_CHUNK_TEXTS = 2048
_CHUNK_CHARACTERS = 50_000
_CACHE_CHARACTERS = 200_000
"""Of the texts whose entities one call remembers, since logs repeat themselves."""


class _Prediction(NamedTuple):
    """A span in character offsets."""

    start: int
    end: int
    label: str
    score: float
    depth: int
    explanation: Explanation | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """Made by `tpner.train`, `from_types` and `load`. Several threads may predict at once."""

    recognizer: Recognizer
    manifest: Manifest
    schema: Schema
    fingerprints: frozenset[str]
    """Of the labelled texts that it has learned from."""

    def __repr__(self) -> str:
        return f"Model(method={self.manifest.method!r}, labels={self.labels})"

    @property
    def labels(self) -> tuple[str, ...]:
        """The types that its network finds, and those that only its rules find."""
        return tuple(sorted({*self.schema.labels, *self.schema.rules.labels}))

    @property
    def threshold(self) -> float:
        """The minimum score of an entity."""
        return float(self.manifest.settings["threshold"])

    @property
    def can_explain(self) -> bool:
        return isinstance(self.recognizer, PromptRanker)

    @property
    def can_add_types(self) -> bool:
        return isinstance(self.recognizer, OpenRecognizer) and self.recognizer.can_encode_types

    @property
    def topics(self) -> Topics:
        return self.recognizer.topics if isinstance(self.recognizer, PromptRanker) else {}

    @property
    def max_width(self) -> int | None:
        """Tokens in the longest span that it can find. A tagger has no limit."""
        return self.recognizer.max_width if isinstance(self.recognizer, PromptRanker) else None

    @property
    def cache_key(self) -> str:
        """Equal for models with the same weights, types, rules and threshold."""
        parts = self.manifest.model_dump_json(), self.schema.model_dump_json(), self.topics
        return hashlib.sha256(ascii([parts, sorted(self.fingerprints)]).encode()).hexdigest()

    def with_threshold(self, threshold: float) -> Self:
        """Return the model with more precision at a higher threshold, or more recall at a lower."""
        if not 0 < threshold < 1:
            raise ConfigError(f"threshold must be between 0 and 1, got {threshold}.")
        settings = self.manifest.settings | {"threshold": threshold}
        return replace(self, manifest=self.manifest.model_copy(update={"settings": settings}))

    def with_rules(self, schema: SchemaSource) -> Self:
        """Return the model with the words and patterns of `schema` in place of its own."""
        rules = self.schema.rules.replace_with(read_schema(schema).rules())
        return replace(self, schema=self.schema.model_copy(update={"rules": rules}))

    def without_rules(self) -> Self:
        return self.with_rules(PartialSchema())

    def with_types(self, types: TypesSource) -> Self:
        """Return a model that finds exactly `types`: names, or a schema and its rules.

        A type that the model lacks is encoded from its name and whatever else the schema gives.
        """
        schema = self.schema.select_types(types)
        if self.can_add_types:
            assert isinstance(self.recognizer, OpenRecognizer)
            return replace(self, schema=schema, recognizer=self.recognizer.with_schema(schema))
        if unknown := sorted(schema.model_types.keys() - self.schema.model_types.keys()):
            raise ConfigError(
                f"{format_unknown_name('type', unknown[0], self.labels)} Only a tpner model that "
                "started from pre-trained weights can take a new type by its name."
            )
        return replace(self, schema=schema.model_copy(update={"nested": self.schema.nested}))

    def with_examples(self, records: Iterable[Record]) -> Self:
        """Return a model whose untrained types also use the mentions in `records`.

        It takes no gradient step. Calls accumulate, and each encodes only its own records.
        """
        if not self.can_add_types:
            raise ConfigError(
                "Only a tpner model that started from pre-trained weights can learn from examples "
                "without training."
            )
        assert isinstance(self.recognizer, OpenRecognizer)
        records, manifest = list(records), self.manifest
        examples, _ = align_records(records, manifest.segmenter)
        windows = [part for e in examples for part in split_example(e, manifest.windowing)]
        return replace(
            self,
            recognizer=self.recognizer.with_schema(self.schema, windows),
            fingerprints=self.fingerprints | {compute_fingerprint(r.text) for r in records},
        )

    def predict(self, texts: Iterable[str | Record], *, explain: bool = False) -> list[Record]:
        """Return one record for each text, in order. A record keeps its fields."""
        return list(self.stream(texts, explain=explain))

    def stream(self, texts: Iterable[str | Record], *, explain: bool = False) -> Iterator[Record]:
        """Like `predict`, but hold only a chunk of the texts at a time."""
        if isinstance(texts, str):
            raise DataError("Give a list of texts, as in predict([text]), not one string.")
        if explain and not self.can_explain:
            raise ConfigError(f"{self.manifest.method} has no prompts to explain. Use TP-NER.")
        if not self.labels:
            raise ConfigError("This model has no types yet. Name them with --types or --schema.")
        return self._stream_records(texts, explain)

    def was_trained_on(self, text: str) -> bool:
        return compute_fingerprint(text) in self.fingerprints

    def save(
        self, path: str | PathLike[str], *, overwrite: bool = False, only_8_bit: bool = False
    ) -> None:
        """Write one self-contained directory. `overwrite` replaces a model's files and no others.

        Args:
            only_8_bit: Leave out the full-precision weights, which only training, a GPU and
                `full_precision` need.
        """
        metadata = Metadata(self.manifest, self.schema, self.fingerprints)
        with storage.stage_model(Path(path), metadata, overwrite=overwrite) as draft:
            self.recognizer.save(draft)
            if only_8_bit:
                storage.remove_full_precision(draft)

    def _stream_records(self, texts: Iterable[str | Record], explain: bool) -> Iterator[Record]:
        cache: dict[str, tuple[Entity, ...]] = {}
        cached_characters = 0
        for chunk in _split_into_chunks(texts):
            if cached_characters > _CACHE_CHARACTERS:
                cache, cached_characters = {}, 0
            new_texts = [text for text in dict.fromkeys(r.text for r in chunk) if text not in cache]
            cache.update(zip(new_texts, self._predict_entities(new_texts, explain), strict=True))
            cached_characters += sum(map(len, new_texts))
            for record in chunk:
                yield Record(record.text, cache[record.text], record.fields)

    def _predict_entities(self, texts: Sequence[str], explain: bool) -> list[tuple[Entity, ...]]:
        manifest, schema = self.manifest, self.schema
        tokenized = list(map(tokenize, texts))
        windows = [
            (index, window, segment[window.start : window.end])
            for index, tokens in enumerate(tokenized if schema.types else ())
            for segment in manifest.segmenter.split_text(texts[index], tokens)
            for window in manifest.windowing.list_windows(len(segment))
        ]
        to_probability = manifest.calibration.to_probability
        min_score = manifest.calibration.to_score(self.threshold) if self.threshold else 0.0
        results = self.recognizer.predict_spans([tokens for *_, tokens in windows], min_score)
        predictions: list[list[_Prediction]] = [[] for _ in texts]
        for (index, window, tokens), spans in zip(windows, results, strict=True):
            if not spans:
                continue
            spans = decode_spans(s for s in spans if s.score >= min_score and window.owns(s))
            for span, explanation in self._explain_spans(tokens, spans, min_score, explain):
                score = to_probability(span.score)
                predictions[index] += [
                    _Prediction(start, end, span.label, score, span.depth, explanation)
                    for start, end in split_at_gaps(texts[index], tokens[span.start : span.end])
                ]
        return [
            build_entities(
                text,
                tokens,
                [span for span in decode_spans(own) if span.label in schema.types],
                schema.rules,
                nested=schema.nested,
            )
            for text, tokens, own in zip(texts, tokenized, predictions, strict=True)
        ]

    def _explain_spans(
        self, tokens: Tokens, spans: Sequence[Span], min_score: float, explain: bool
    ) -> Iterable[tuple[Span, Explanation | None]]:
        if explain and spans and isinstance(self.recognizer, PromptRanker):
            return zip(spans, self.recognizer.explain_spans(tokens, spans, min_score), strict=True)
        return [(span, None) for span in spans]


def load(path: str | PathLike[str], *, device: str = "auto", full_precision: bool = False) -> Model:
    """Open a directory written by `Model.save`. It needs no network.

    On a CPU, `tpner` runs its 8-bit weights in ONNX Runtime. `full_precision` uses torch.
    """
    directory = storage.open_model_directory(Path(path))
    manifest, schema, fingerprints = storage.read_metadata(directory)
    request = LoadRequest(
        directory=directory, schema=schema, device=device, full_precision=full_precision
    )
    recognizer = storage.load_recognizer(request, manifest)
    return Model(recognizer=recognizer, manifest=manifest, schema=schema, fingerprints=fingerprints)


def _split_into_chunks(texts: Iterable[str | Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    character_count = 0
    for number, item in enumerate(texts, start=1):
        record = item if isinstance(item, Record) else Record(item)
        if not isinstance(record.text, str):
            raise DataError(f"Text {number} is {record.text!r}, not a string. Give '' for no text.")
        check_length(record.text)
        chunk.append(record)
        character_count += len(record.text)
        if len(chunk) == _CHUNK_TEXTS or character_count >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, character_count = [], 0
    if chunk:
        yield chunk
