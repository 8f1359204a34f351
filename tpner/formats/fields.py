"""The keys and values of rows: their usual names, and their conversion from and to text."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from itertools import islice
from typing import Any

from tpner.errors import DataError
from tpner.records import Record

type Row = dict[str, Any]

MARKUP_EXAMPLE = "[电费|FEE]"
MARKED_TEXT = "marked_text"
MENTIONS = "mentions"
ANNOTATED_LABELS = "annotated_labels"
PER_ENTITY_KEYS = frozenset(["entity", "label", "start", "end"])
ENTITY_ATTRIBUTES = ("score", "value", "speaker", "negated")
TOKEN_KEYS = ("tokens", "tokenized_text", "words", "chars")
SINGLE_TOKEN_KEYS = (*TOKEN_KEYS, "token", "word", "char", "词", "字")
LABEL_KEYS = (
    *("entities", "predictions", "label", "spans", "annotations", "completions", "labels"),
    *("ner_tags", "ner_tag", "ner", "tags", "tag", "标签", MARKED_TEXT),
)
_TEXT_KEYS = frozenset(
    "text sentence content query question utterance message comment text_a "  # noqa: SIM905
    "originaltext raw_text 文本 内容 句子 语句 正文 原文 问题 问句 评论 文本内容 工单内容 受理内容 "
    "来电内容 投诉内容 咨询内容 反馈内容 留言内容 问题描述 客户问题 用户问题 客户原话 用户原话 "
    "內容 問題 客戶原話".split()
)
_LITERAL_START = re.compile(r"""\s*(\[\s*[]\[{("'\d-]|\{\s*["'}])""")
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""


_decode = json.JSONDecoder().decode


def normalize_key(key: str) -> str:
    return unicodedata.normalize("NFKC", key).strip().casefold()


def is_text_key(key: str, requested: str | None = None) -> bool:
    """Whether `key` is a usual name for texts, or the `requested` one."""
    key = normalize_key(key)
    return key in _TEXT_KEYS or (requested is not None and key == normalize_key(requested))


def find_key(requested: str | None, keys: Collection[str]) -> str | None:
    """Return the key that equals `requested`, ignoring case, width and outer spaces."""
    if requested is None or requested in keys:
        return requested
    return next((key for key in keys if normalize_key(key) == normalize_key(requested)), None)


def format_keys(keys: Iterable[str]) -> str:
    return ", ".join(repr(key[:40]) for key in islice(keys, 60))


def create_key_error(option: str, requested: str, keys: Collection[str]) -> DataError:
    from difflib import get_close_matches

    hint = "".join(f" Did you mean {key!r}?" for key in get_close_matches(requested, keys, n=1))
    return DataError(
        f"There is no {requested!r}.{hint} Give {option}, one of: {format_keys(keys)}."
    )


def rename_conflicting_fields(fields: Mapping[str, Any], reserved: Collection[str]) -> Row:
    """Copy `fields`, with `input_` before each key that is in `reserved`."""
    if fields.keys().isdisjoint(reserved):
        return dict(fields)

    def find_free_key(key: str) -> str:
        while key in reserved or key in fields:
            key = f"input_{key}"
        return key

    return {find_free_key(key) if key in reserved else key: value for key, value in fields.items()}


def merge_fields(record: Record, columns: Row) -> Row:
    """Return the record's fields, then `columns`. A field that is the text keeps its position."""
    if record.annotated_labels is not None:
        columns = columns | {ANNOTATED_LABELS: sorted(record.annotated_labels)}
    is_text = record.fields.get("text") == record.text
    reserved = columns.keys() - {"text"} if is_text else columns.keys()
    return rename_conflicting_fields(record.fields, reserved) | columns


def is_filled(value: Any) -> bool:
    """Whether `value` is neither null, NaN nor blank."""
    return bool(value.strip()) if isinstance(value, str) else value is not None and value == value


def convert_to_text(value: Any) -> str:
    """An empty cell gives an empty text, and a number its digits."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise DataError(f"The text is a {type(value).__name__}. Give another --text-column.")
    return str(value) if is_filled(value) else ""


def parse_cell(value: Any) -> Any:
    """Parse a list or object in JSON, Python or NumPy notation. Other values are unchanged."""
    if not isinstance(value, str) or not _LITERAL_START.match(value):
        return value
    with suppress(ValueError, RecursionError):
        return _decode(value)
    import warnings
    from ast import literal_eval

    literal = value.strip()
    # NumPy omits commas, and Python would concatenate the adjacent strings.
    if re.fullmatch(rf"\[(?:\s*(?:{_ITEM}))++\s*\]", literal):
        literal = f"[{','.join(re.findall(_ITEM, literal))}]"
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return literal_eval(literal)
    return value


def _serialize_value(value: Any) -> str:
    return value.isoformat() if isinstance(value, date | time) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_serialize_value).encode


def to_json(value: Any) -> str:
    """Serialize to standard JSON, in which NaN and the infinities are null."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_replace_non_finite(value))


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
