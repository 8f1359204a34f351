"""Detection of a file's format from its options, signature, suffix and first lines."""

from tpner.errors import ConfigError, DataError
from tpner.formats.registry import FORMATS, find_format, load_function
from tpner.formats.source import Source

_SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_UNSUPPORTED = (
    b"\xd0\xcf\x11\xe0",
    b"%PDF-",
    b"\x1f\x8b",
    b"Rar!\x1a",
    b"\x89PNG",
    b"\xff\xd8\xff",
)


def detect_format(source: Source) -> str:
    """Return a key of `FORMATS`."""
    if requested := source.options.format:
        if name := find_format(requested):
            return name
        raise ConfigError(f"Unknown --format {requested!r}. Choose from: {', '.join(FORMATS)}.")
    path = source.path
    if not path.is_file():
        suffixes = {file.suffix.lower() for file in path.rglob("*")}
        is_arrow = ".ann" not in suffixes and suffixes & {".arrow", ".parquet"}
        return "brat" if path.is_dir() and not is_arrow else "parquet"
    with path.open("rb") as file:
        signature = file.read(8)
    if signature.startswith(_UNSUPPORTED):
        raise DataError(
            "This is an old or protected Office file, a PDF, an archive or an image. Save its "
            "texts as .xlsx, CSV or plain text."
        )
    name = _SIGNATURES.get(signature[:4]) or find_format(path.suffix)
    if name and name not in ("csv", "tsv", "text"):  # These suffixes are used for any text format.
        return name
    for name, entry in FORMATS.items():
        if entry.detector and load_function(entry.detector)(source):
            return name
    return "text"
