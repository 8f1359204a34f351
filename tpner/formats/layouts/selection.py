"""Selection of the columns that hold a file's labels and its text."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from tpner.errors import DataError
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    ANNOTATED_LABELS,
    LABEL_KEYS,
    MARKUP_EXAMPLE,
    MENTIONS,
    TOKEN_KEYS,
    Row,
    create_key_error,
    find_key,
    format_keys,
    is_filled,
    is_text_key,
    parse_cell,
)
from tpner.formats.layouts.classification import (
    Kind,
    classify_column,
    has_offsets,
    list_tokens,
    score_text,
)
from tpner.formats.source import Source
from tpner.formats.text.inline import has_markup

_REVIEW_KEYS = ("label", "labels", "spans", "annotations", "completions")
"""Where labelling tools store a person's labels. An empty list there is a person's decision."""


class Sample:
    """Some rows of a file, and the kind of labels in each of their columns."""

    def __init__(self, source: Source, rows: list[Row]) -> None:
        self._source, self.rows = source, [row.copy() for row in rows]
        self.keys = list(dict.fromkeys(chain.from_iterable(rows)))
        keys = sorted(self.keys, key=lambda key: (*LABEL_KEYS, key).index(key))
        kinds = {k: kind for k in keys if (kind := classify_column(k, self.list_values(k), source))}
        self.kinds: dict[str, Kind] = {
            key: kind
            for key, kind in kinds.items()
            if kind != "markup"
            or self._is_markup(key, has_rival=any(k in kinds for k in LABEL_KEYS))
        }
        spans = chain.from_iterable(self._list_parsed("entities", list))
        self.has_predictions = any(isinstance(s, dict) and is_filled(s.get("score")) for s in spans)

    def list_values(self, key: str) -> list[Any]:
        return [row[key] for row in self.rows if key in row]

    def _list_parsed(self, key: str, of_type: Any) -> list[Any]:
        return [v for v in map(parse_cell, self.list_values(key)) if isinstance(v, of_type)]

    def _is_markup(self, key: str, *, has_rival: bool) -> bool:
        """Whether the brackets in a column are labels, and not part of a text or a remark."""
        if key in (*LABEL_KEYS, self._source.options.tag_column):
            return True
        if has_rival:  # Only if it is a marked copy of another column.
            rows = [row for row in self.rows if has_markup(str(row.get(key)))]
            return any(
                score_text("markup", row[key], cell) > 1 for row in rows for cell in row.values()
            )
        text_keys = list(filter(is_text_key, self.keys))
        return not text_keys or any(self._score_key(each, {key: "markup"}) for each in text_keys)

    def _score_key(self, text_key: str, labels: Mapping[str, Kind]) -> int:
        pairs = ((row, key) for row in self.rows for key in labels)
        return sum(score_text(labels[key], row.get(key), row.get(text_key)) for row, key in pairs)

    def needs_more_rows(self) -> bool:
        """Whether the labels to read may first appear after the sample."""
        filled = {key for key, kind in self.kinds.items() if kind != "empty"}
        if self._source.labels != "predicted" and self.has_predictions:
            filled.discard("entities")
        return self._source.labels != "ignored" and not filled

    def select_label_columns(self) -> dict[str, Kind]:
        """Return the kind by key. A row is read from the first of these keys that it has."""
        source = self._source
        if source.labels == "ignored":  # They still show which column is the text.
            return {key: kind for key, kind in self.kinds.items() if kind != "markup"}
        if source.labels == "predicted":
            # Labels pass through `predict`, and --tag-column describes the gold file.
            names = ["ner"] * ("tokenized_text" in self.keys) + ["label"]
            if self.kinds.get("predictions") == "spans" and not self.has_predictions:
                return {"predictions": "spans"}
            if key := next((name for name in ("entities", *names) if name in self.kinds), None):
                return {key: self.kinds[key]}
        requested = source.options.tag_column
        if key := find_key(requested, self.keys):
            key = "entities" if key == MENTIONS and "entities" in self.kinds else key
            return {key: self.kinds.get(key) or self._infer_kind(key)}
        if requested and source.labels != "predicted":
            raise create_key_error("--tag-column", requested, self.keys)
        keys = self._select_gold_keys()
        if self.has_predictions and keys[:1] == ["entities"] and source.labels == "required":
            source.count_warning("Columns of predictions, with scores, that are read as labels")
        elif self.has_predictions and keys and "entities" not in keys:
            source.log_info(f"Reading {keys[0]!r}; --tag-column entities reads the predictions.")
        if not keys and source.labels != "partial":
            self._report_no_labels()
        return {key: self.kinds[key] for key in keys}

    def _infer_kind(self, key: str) -> Kind:
        """Return the kind of a requested column whose values have no known layout."""
        if any(list_tokens(value) is None for value in self._list_parsed(key, list | dict)):
            return "spans"
        return (
            "tags" if self._source.options.tag_names or self._list_parsed(key, list) else "markup"
        )

    def _select_gold_keys(self) -> list[str]:
        kinds = self.kinds
        keys = [key for key in kinds if key != "predictions" and not key.startswith("input_")]
        if "entities" in keys:
            if ANNOTATED_LABELS in self.keys and not self.has_predictions:
                return ["entities"]
            reviewed = [key for key in keys[1:] if kinds[key] != "empty" or key in _REVIEW_KEYS]
            rows = [row for row in self.rows if "entities" in row]
            is_stale = self.has_predictions or kinds["entities"] == "empty"
            if is_stale and any(key in row for row in rows for key in reviewed):
                keys = reviewed
        filled = [key for key in keys if kinds[key] != "empty"]
        if any(key in LABEL_KEYS for key in filled):
            rivals = [key for key in filled if key in LABEL_KEYS]
        else:
            rivals = [key for key in keys if filled and (key in filled or key in _REVIEW_KEYS)]
        for row in self.rows:
            if len({repr(row[key]) for key in rivals if key in row}) > 1:
                names = format_keys(key for key in rivals if key in row)
                raise AmbiguityError(f"There are labels in {names}. Choose with --tag-column.")
        return rivals + [key for key in keys if key not in filled and key not in rivals]

    def _report_no_labels(self) -> None:
        """Raise if labels are required, or if a column may hold them in an unknown layout."""
        cause = f"No column of labels is found among {format_keys(self.keys)}, so it has no labels."
        is_suspect = False
        for key in set(self.keys).difference(["predictions"], TOKEN_KEYS):
            items = [value[0] for value in self._list_parsed(key, list) if value]
            objects = self._list_parsed(key, dict) + [x for x in items if isinstance(x, dict)]
            is_suspect |= bool(objects) if key in LABEL_KEYS else any(map(has_offsets, items))
        if self._source.needs_labels or is_suspect:
            raise DataError(
                f"{cause}{' Predictions are not labels.' * ('predictions' in self.keys)} Mark "
                f"entities as in {MARKUP_EXAMPLE}, or give --tag-column and --span-keys."
            )
        self._source.log_info(cause)

    def select_text_key(self, labels: Mapping[str, Kind]) -> str:
        """Choose by --text-column, by name, or by agreement with the columns of `labels`."""
        if requested := self._source.options.text_column:
            if key := find_key(requested, self.keys):
                return key
            if not self._source.needs_labels:  # One command may read several labelled files.
                raise create_key_error("--text-column", requested, self.keys)
        marked = [key for key, kind in labels.items() if kind == "markup"]
        if key := next(filter(is_text_key, marked), None):
            return key
        candidates = [key for key in self.keys if key not in labels and key != MENTIONS]
        if not (key := _find_text_name(candidates)) or not self._score_key(key, labels):
            scores = {key: self._score_key(key, labels) for key in candidates}
            if best := [key for key, score in scores.items() if 0 < score == max(scores.values())]:
                key = _find_text_name(best) or (best[0] if len(best) == 1 else key)
        if key := key or next(iter(marked or (candidates if len(candidates) == 1 else [])), None):
            return key
        hint = " If these are not the headers, give --header-row." if self._source.is_table else ""
        raise DataError(
            f"It is unclear where the text is. Give --text-column, one of: "
            f"{format_keys(self.keys)}.{hint}"
        )


def _find_text_name(keys: list[str]) -> str | None:
    named = list(filter(is_text_key, keys)) or [k for k in (*TOKEN_KEYS, "data") if k in keys][:1]
    return find_key("text", named) or (named[0] if len(named) == 1 else None)
