"""Options for reading and writing files."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tpner.cli.options import decode_argument
from tpner.formats import Reader
from tpner.formats.reader import STANDARD_STREAM
from tpner.formats.registry import FORMATS as INPUT_FORMATS
from tpner.formats.source import ReadOptions
from tpner.formats.writer import FORMATS as OUTPUT_FORMATS

To = Annotated[
    str | None,
    typer.Option(help=f"Output format, if its name does not show it: {', '.join(OUTPUT_FORMATS)}."),
]
PerEntity = Annotated[bool, typer.Option("--per-entity", help="Write one row for each entity.")]

_READER_HELP = {
    "format": f"Input format, if it is not detected: {', '.join(INPUT_FORMATS)}.",
    "encoding": "Encoding of the input, such as gbk or big5. By default it is detected.",
    "text_column": "Header, key or dotted path of the text or its tokens.",
    "tag_column": "Header, key, dotted path or column number of the tags, spans or markup.",
    "sheet": "Name of the Excel sheet, or of the data set's split.",
    "header_row": "Row number of a table's header; 0 if it has none.",
    "span_keys": "Keys of a span, as START,END,TYPE or START,END,TYPE,TEXT.",
    "offsets": "What the offsets of spans count.",
    "span_end": "Whether a span's end offset is part of it.",
    "tag_names": "Names of numbered tags, in order: O,B-FEE,I-FEE",
    "skip_invalid": "Skip invalid rows and report their count, instead of failing.",
}


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each field of `Reader`, instead of its `reader` parameter."""
    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "reader"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(Reader, name),
            annotation=Annotated[
                ReadOptions.__annotations__[name],
                typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel="Input"),
            ],
        )
        for name, text in _READER_HELP.items()
    ]

    @functools.wraps(command)
    def run_with_reader(**values: Any) -> None:
        options = {name: values.pop(name) for name in _READER_HELP}
        options |= {k: decode_argument(v) or None for k, v in options.items() if isinstance(v, str)}
        command(reader=Reader(**options), **values)

    run_with_reader.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    run_with_reader.__annotations__ = {p.name: p.annotation for p in own + shared}
    return run_with_reader


def list_input_files(path: Path) -> Iterator[Path]:
    """Yield the files that reading `path` may open, which no output may replace."""
    if str(path) == STANDARD_STREAM:
        yield Path("/dev/stdin")  # It may be redirected from a file.
    elif path.is_dir():
        suffixes = (".txt", ".ann", ".parquet", ".arrow")
        yield from (file for file in path.rglob("*") if file.suffix.lower() in suffixes)
    else:
        yield path
        if path.suffix.lower() == ".ann":
            yield path.with_suffix(".txt")
