"""Prediction with its optional steps: row dates, speakers, masking and a checkpoint."""

import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tpner import __version__
from tpner.analysis.dates import read_row_date
from tpner.analysis.speakers import Turn, TurnSplitter
from tpner.config import format_unknown_name
from tpner.errors import ConfigError, DataError
from tpner.postprocessing import assign_speakers, build_entities, resolve_dates
from tpner.prediction_checkpoint import compute_with_checkpoint, decode_entities, encode_entities
from tpner.records import Entity, Record
from tpner.templates.rules import Rules
from tpner.text.names import split_names

if TYPE_CHECKING:
    from tpner.masking.detection import Detection, Detector
    from tpner.masking.masker import MaskSummary
    from tpner.model import Model

_SPOOL_BATCH_SIZE = 256
_SPOOL_MEMORY_BYTES = 8 << 20


def analyze_texts(
    texts: Iterable[str | Record],
    model: Model | None = None,
    *,
    mask: Iterable[str] = (),
    speakers: Iterable[str] = (),
    date: str | None = None,
    date_format: str | None = None,
    keep_columns: Iterable[str] | None = None,
    explain: bool = False,
    summary: dict[str, Counter[str]] | None = None,
) -> list[Record]:
    """One record for each text, as `tpner predict` writes it. Several threads may call this.

    Args:
        model: May be None if `mask` is `["personal"]`.
        mask: Types to replace by markers; `all` for the model's, `personal` for the built-in kinds.
        speakers: The names that start a transcript's turns.
        date: The field with each text's date, which relative dates are resolved against.
        date_format: The `strptime` format of that field, if it is ambiguous.
        keep_columns: The fields to keep besides the text. By default, all.
        summary: Receives the number of markers by column and type.
    """
    if isinstance(texts, str):
        raise DataError("texts must be a list of texts, not one string.")
    records = [text if isinstance(text, Record) else Record(text) for text in texts]
    if keep_columns is not None:
        keep_columns = split_names(keep_columns)
        check_columns(keep_columns, {name for record in records for name in record.fields})
    pipeline = Pipeline(
        model=model,
        detector=create_detector(model, split_names(mask), explain=explain),
        splitter=TurnSplitter(names) if (names := split_names(speakers)) else None,
        date_column=date,
        date_format=date_format,
        keep_columns=keep_columns,
        explain=explain,
    )
    results = list(pipeline.process_records(records))
    if summary is not None:
        summary |= pipeline.mask_summary
    return results


def create_detector(
    model: Model | None,
    mask: Sequence[str],
    *,
    explain: bool = False,
    device: str = "auto",
    backbone: str | None = None,
    personal_threshold: float | None = None,
) -> Detector | None:
    """The detector of the types `mask`. `device` and `backbone` apply to the personal model."""
    if not mask:
        return None
    from tpner.masking.detection import Detector, resolve_masked_types
    from tpner.masking.personal import load_personal_model

    labels, is_personal = resolve_masked_types(mask, model)
    personal_model = load_personal_model(device, backbone) if is_personal else None
    if personal_model and personal_threshold is not None:
        personal_model = personal_model.with_threshold(personal_threshold)
    return Detector(model=model, labels=labels, personal_model=personal_model, explain=explain)


def check_columns(columns: Iterable[str], available: Collection[str]) -> None:
    """Raise if one of `columns` to keep is not `available`."""
    if unknown := sorted(set(columns) - {*available, "text"}):
        raise ConfigError(f"--keep-columns: {format_unknown_name('column', unknown[0], available)}")


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The streaming form of `analyze_texts`, which describes the options."""

    model: Model | None
    detector: Detector | None = None
    splitter: TurnSplitter | None = None
    date_column: str | None = None
    date_format: str | None = None
    keep_columns: Sequence[str] | None = None
    explain: bool = False
    mask_summary: MaskSummary = field(default_factory=lambda: defaultdict(Counter))

    def process_records(
        self,
        records: Iterable[Record],
        *,
        checkpoint: Path | None = None,
        on_progress: Callable[[], object] = lambda: None,
    ) -> Iterator[Record]:
        """Yield the results. With masking, the first comes after all `records` are read.

        Args:
            on_progress: Called when the model has finished a record.
        """
        if self.detector:
            return self._mask_records(self.detector, records, checkpoint, on_progress)
        if not self.model:
            raise ConfigError("model is required, unless mask is ['personal'].")
        results = self._predict_records(self.model, records, checkpoint, on_progress)
        return map(_create_column_filter(self.keep_columns), results)

    @property
    def cache_key(self) -> str:
        """Identifies everything but the records that a checkpoint's rows depend on."""
        parts = [self.model and self.model.cache_key, self.explain]
        if detector := self.detector:
            personal_key = detector.personal_model and detector.personal_model.cache_key
            parts.append(repr([sorted(detector.labels), personal_key]))
            parts += (rules.model_dump_json() for rules in self._rules.replaced)
        return repr([__version__, *parts])

    @property
    def _rules(self) -> Rules:
        return self.model.schema.rules if self.model else Rules()

    def _apply_rules(self, record: Record, entities: Sequence[Entity]) -> Record:
        nested = bool(self.model and self.model.schema.nested)
        entities = build_entities(record.text, None, entities, self._rules, nested=nested)
        return Record(record.text, entities, record.fields)

    def _predict_records(
        self,
        model: Model,
        records: Iterable[Record],
        checkpoint: Path | None,
        on_progress: Callable[[], object],
    ) -> Iterator[Record]:
        predict = partial(model.stream, explain=self.explain)
        if checkpoint:
            results = compute_with_checkpoint(
                records,
                predict,
                checkpoint,
                encode=encode_entities,
                decode=lambda record, stored: self._apply_rules(record, decode_entities(stored)),
            )
        else:
            results = predict(records)
        for record in results:
            on_progress()
            yield self._annotate_record(record)[0] if self.splitter or self.date_column else record

    def _mask_records(
        self,
        detector: Detector,
        records: Iterable[Record],
        checkpoint: Path | None,
        on_progress: Callable[[], object],
    ) -> Iterator[Record]:
        from tpner.formats import drop_label_fields
        from tpner.masking.detection import Detection, decode_spans, encode_spans
        from tpner.masking.masker import Masker

        records = (replace(r, fields=drop_label_fields(r.fields, r.text)) for r in records)
        if checkpoint and not self.explain:  # Explanations spell out mentions.
            detections = compute_with_checkpoint(
                records,
                detector.detect_records,
                checkpoint,
                encode=lambda found: (encode_entities(found.record), encode_spans(found)),
                decode=lambda record, stored: Detection(
                    replace(record, entities=tuple(decode_entities(stored[0]))),
                    decode_spans(record, stored[1]),
                ),
            )
        else:
            detections = detector.detect_records(records)
        masker = Masker(detector.labels, self.mask_summary)
        # The file has no name, so nothing remains of it if the process is killed.
        with tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES) as spool:
            for batch in batched(detections, _SPOOL_BATCH_SIZE, strict=False):
                pickle.dump(batch, spool)
                for detection in batch:
                    masker.add_detection(detection)
                    on_progress()
            masker.build_index(detection.record.text for detection in _read_spool(spool))
            # Dropped only now, since a name in a dropped column must still leave the text.
            select_columns = _create_column_filter(self.keep_columns)
            for record, spans in _read_spool(spool):
                record, turns = self._annotate_record(self._apply_rules(record, record.entities))
                yield masker.mask_record(select_columns(record), spans, turns)

    def _annotate_record(self, record: Record) -> tuple[Record, list[Turn]]:
        """Assign speakers and resolve relative dates. Also return the turns of the text."""
        turns = self.splitter.split_turns(record.text) if self.splitter else []
        if len(turns) > 1:
            record = assign_speakers(record, turns, self._rules)
        if self.date_column:
            reference = read_row_date(record.fields, self.date_column, self.date_format)
            record = resolve_dates(record, self._rules, reference) if reference else record
        return record, turns


def _create_column_filter(columns: Sequence[str] | None) -> Callable[[Record], Record]:
    """It keeps `columns`, and the text's own column, which is the first that always equals it."""
    if columns is None:
        return lambda record: record
    text_columns: list[str] | None = None

    def select_columns(record: Record) -> Record:
        nonlocal text_columns
        if record.text.strip():
            candidates = record.fields if text_columns is None else text_columns
            text_columns = [name for name in candidates if record.fields.get(name) == record.text]
        kept = {*columns, *(text_columns or ())[:1]}
        return replace(record, fields={k: v for k, v in record.fields.items() if k in kept})

    return select_columns


def _read_spool(spool: IO[bytes]) -> Iterator[Detection]:
    size = spool.seek(0, 2)
    spool.seek(0)
    while spool.tell() < size:
        yield from pickle.load(spool)
