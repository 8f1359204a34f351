"""The table of file formats."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Format(NamedTuple):
    """The functions of a format, as `module:function` below this package."""

    reader: str
    """(source) -> Iterator[Record]"""
    writer: str | None = None
    """(file, records, options) -> None"""
    detector: str | None = None
    """(source) -> bool, for a text file whose suffix does not determine the format."""
    aliases: tuple[str, ...] = ()
    """Other names and file suffixes."""


_JSON = "containers.json_rows:read_records"
_CSV = "containers.delimited:read_records"

# Detectors run in this order.
FORMATS = {
    "jsonl": Format(_JSON, "layouts.exports:write_jsonl", aliases=("ndjson", "cluener", "prodigy")),
    "json": Format(_JSON, "layouts.exports:write_json", "containers.json_rows:detect_format"),
    "doccano": Format(_JSON, "layouts.exports:write_doccano"),
    "label-studio": Format(_JSON, "layouts.label_studio:write_tasks"),
    "uie": Format(_JSON, "layouts.exports:write_uie"),
    "gliner": Format(_JSON, "layouts.exports:write_gliner"),
    "spacy": Format(_JSON, "layouts.exports:write_spacy"),
    "brat": Format("text.brat:read_records", None, "text.brat:detect_format", ("ann",)),
    "rasa": Format("text.rasa:read_records", None, "text.rasa:detect_format"),
    "conll": Format(
        "text.conll:read_records",
        "text.conll:write_records",
        "text.conll:detect_format",
        ("bio", "bmes", "bioes", "iob", "iob2", "conllu"),
    ),
    "csv": Format(_CSV, "layouts.tables:write_table", "containers.delimited:detect_format"),
    "tsv": Format(_CSV, "layouts.tables:write_table"),
    "xlsx": Format("containers.excel:read_records", "layouts.tables:write_table"),
    "parquet": Format("containers.arrow:read_records"),
    "peoples-daily": Format(
        "text.peoples_daily:read_records", None, "text.peoples_daily:detect_format"
    ),
    "inline": Format(
        "text.inline:read_records", "text.inline:write_records", "text.inline:detect_format"
    ),
    "boson": Format("text.plain:read_boson", None, "text.plain:detect_boson"),
    "text": Format("text.plain:read_records"),
}


def find_format(name: str) -> str | None:
    """Return the key of `FORMATS` for a name, alias or file suffix."""
    name = name.lower().lstrip(".")
    return next((key for key, entry in FORMATS.items() if name in (key, *entry.aliases)), None)


def load_function(reference: str) -> Any:
    return resolve_name(f"{__package__}.{reference}")
