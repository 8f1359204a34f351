"""Reading and writing users' files. `registry` lists the formats, and imports each on first use."""

from collections.abc import Mapping
from typing import Any

from tpner.formats.fields import MARKUP_EXAMPLE
from tpner.formats.reader import Reader, read, stream
from tpner.formats.writer import write

__all__ = ["MARKUP_EXAMPLE", "Reader", "drop_label_fields", "read", "stream", "write"]


def drop_label_fields(fields: Mapping[str, Any], text: str) -> dict[str, Any]:
    """Return `fields` without the labels and tokens of `text`, which would repeat parts of it."""
    from tpner.formats.layouts.classification import is_label_field

    return {key: value for key, value in fields.items() if not is_label_field(key, value, text)}
