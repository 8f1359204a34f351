"""Bytes to text."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tpner.errors import ConfigError, DataError

MAX_LINE = 200_000_000
"""Characters. A file with no line ends would otherwise fill the memory."""
# Among all code pages, one fits any bytes at all, so a damaged file would be garbled, not refused.
_CANDIDATES = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp1252"),
]


def detect_encoding(path: Path) -> str:
    """Ask chardet about the first lines that are not plain ASCII, however late they come."""
    import chardet

    with path.open("rb") as file:
        lines = iter(partial(file.readline, 4096), b"")
        sample = b"".join(islice((x for x in lines if not x.isascii() or b"\0" in x), 2000))
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_CANDIDATES, no_match_encoding="utf-8"
    )
    return found["encoding"] or "utf-8"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield lines with their line endings, CR or LF, and without byte-order marks."""
    try:
        # Bad bytes are escaped and then detected, so that the error is raised at their own line.
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for line in iter(partial(file.readline, MAX_LINE), ""):
                if len(line) == MAX_LINE:
                    raise DataError(f"A line is over {MAX_LINE:,} characters. Split the file.")
                line.encode()
                yield line.removeprefix("\ufeff")  # Joined files have one further down, too.
    except LookupError:
        raise ConfigError(f"Unknown encoding {encoding!r}. Try utf-8, gbk or big5.") from None
    except UnicodeError:
        raise DataError(
            f"Some bytes are not {encoding} text. Name the file's "
            "encoding with --encoding, or save it again as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    """Read a small file whole, in whatever encoding it was saved."""
    try:
        return "".join(read_lines(path, detect_encoding(path)))
    except DataError:
        raise DataError(f"{path} is not a text file, or is damaged. Save it as UTF-8.") from None
