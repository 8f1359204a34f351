"""A pre-training corpus: many tasks, each with its own types and labelling conventions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from tpner.config import Config, read_toml
from tpner.errors import DataError
from tpner.formats import Reader
from tpner.formats.text.inline import parse_markup
from tpner.records import Entity, Record


@dataclass(frozen=True, kw_only=True)
class Task:
    """Labelled texts. A type's label is its name in prompts."""

    records: list[Record]
    descriptions: Mapping[str, str] = field(default_factory=dict)


class _TaskTable(Config):
    domain: str = ""
    genre: str = ""
    texts: str
    """One a line, in inline markup."""
    types: dict[str, str] = Field(default_factory=dict)


class _CorpusFile(Config):
    tasks: list[_TaskTable]


def read_corpus(paths: Iterable[Path], reader: Reader | None = None) -> list[Task]:
    """Read TOML files of tasks, directories of those, and labelled files of one task each."""
    return [task for path in paths for task in _read_tasks(path, reader or Reader())]


def _read_tasks(path: Path, reader: Reader) -> Iterator[Task]:
    if path.is_dir() and (files := sorted(path.glob("*.toml"))):
        for file in files:
            yield from _read_tasks(file, reader)
    elif path.suffix.lower() == ".toml":
        tables = _CorpusFile.parse(read_toml(path), source=path).tasks
        for number, table in enumerate(tables, start=1):
            try:
                records = [_parse_line(line) for line in table.texts.split("\n") if line.strip()]
            except DataError as error:
                raise DataError(f"{path}, task {number}: {error}") from None
            yield Task(records=records, descriptions=table.types)
    else:
        yield Task(records=reader.read(path))


def _parse_line(line: str) -> Record:
    text, spans = parse_markup(line)
    return Record(text, tuple(Entity(span.start, span.end, span.label) for span in spans))
