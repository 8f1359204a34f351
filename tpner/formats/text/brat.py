"""brat standoff: each text in a .txt file, with its spans in the .ann file of the same name."""

import re
from collections.abc import Iterator
from pathlib import Path

from tpner.errors import DataError
from tpner.formats.alignment import (
    Convention,
    OffsetResolver,
    RawSpan,
    build_entities,
    is_valid_span,
)
from tpner.formats.source import Source
from tpner.records import Entity, Record
from tpner.text.decoding import detect_encoding, read_lines

_SPAN = re.compile(r"T\S*\s+(\S+)\s+(\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\s(.*))?")
_OTHER_ANNOTATION = re.compile(r"([REAMN#]\d*|\*)\s")
type _Annotation = tuple[str, list[tuple[int, int]], str | None]
"""A type, the offsets of its fragments, and its stored text."""


def find_companion(path: Path, suffix: str) -> Path | None:
    candidates = path.with_suffix(suffix), path.with_suffix(suffix.upper())
    return next((file for file in candidates if file.is_file()), None)


def detect_format(source: Source) -> bool:
    return source.path.suffix.lower() == ".txt" and find_companion(source.path, ".ann") is not None


def read_records(source: Source) -> Iterator[Record]:
    """Read one document, or all those in a directory and its subdirectories."""
    root = source.path
    is_directory = root.is_dir()
    files = sorted(root.rglob("*")) if is_directory else [root]
    documents = {f.with_suffix(""): f for f in files if f.suffix.lower() in (".txt", ".ann")}
    if not documents:
        raise DataError("It holds no brat .txt and .ann files, and no Parquet. Give a data file.")
    for stem, file in documents.items():
        source.name, source.line = str(file), 0
        fields = {"id": stem.relative_to(root if is_directory else root.parent).as_posix()}
        try:
            if not (text_file := find_companion(file, ".txt")):
                raise DataError("The .txt file of the same name is missing.")
            text = "".join(_read_lines(source, text_file))
            if annotation_file := find_companion(file, ".ann"):
                source.name = str(annotation_file)
                annotations = _parse_annotations(source, _read_lines(source, annotation_file))
                yield Record(*_resolve_annotations(source, text, annotations), fields)
            elif source.labels in ("ignored", "partial"):
                yield Record(text, (), fields)
            else:
                source.count_warning("Texts with no .ann file, skipped")
        except DataError as error:
            source.reject_row(error)
    source.name = str(root)


def _read_lines(source: Source, path: Path) -> list[str]:
    return list(read_lines(path, source.options.encoding or detect_encoding(path)))


def _parse_annotations(source: Source, lines: list[str]) -> dict[int, _Annotation]:
    annotations: dict[int, _Annotation] = {}
    missing_length = 0
    for source.line, line in enumerate(map(str.strip, lines), start=1):
        if match := _SPAN.fullmatch(line):
            fragments = [
                (int(start), int(end)) for start, end in map(str.split, match[2].split(";"))
            ]
            annotations[source.line] = match[1], fragments, match[3]
            missing_length = sum(end - start for start, end in fragments) - len(match[3] or "")
        elif 0 < len(line) < missing_length:  # Some tools store a span's line breaks.
            number, (label, fragments, mention) = annotations.popitem()
            annotations[number] = label, fragments, f"{mention or ''}\n{line}"
            missing_length -= len(line) + 1
        elif line and not _OTHER_ANNOTATION.match(line):
            raise DataError(f"{line[:60]!r} is not an annotation. Write as in 'T1 FEE 1 3 电费'.")
    return annotations


def _resolve_annotations(
    source: Source, text: str, annotations: dict[int, _Annotation]
) -> tuple[str, tuple[Entity, ...]]:
    def count_valid(text: str) -> int:
        return sum(
            is_valid_span(text, s) for a in annotations.values() for s in _merge_fragments(text, a)
        )

    if "\n" in text or "\r" in text:  # Line ends may have been converted since the labelling.
        unix_text = re.sub(r"\r\n?", "\n", text)
        text = max(
            dict.fromkeys([text, unix_text, unix_text.replace("\n", "\r\n")]), key=count_valid
        )
    resolver = OffsetResolver(source, [Convention("code-points", "exclusive")], list, None)
    entities: dict[Entity, None] = {}
    for source.line, annotation in annotations.items():
        if len(spans := _merge_fragments(text, annotation)) > 1:
            source.count_warning("Discontinuous spans, read as one entity for each fragment")
        spans = resolver.resolve_spans((text, None, spans))
        entities |= dict.fromkeys(build_entities(source, text, spans))
    return text, tuple(entities)


def _merge_fragments(text: str, annotation: _Annotation) -> list[RawSpan]:
    """brat splits a span at line ends. Fragments with only white space between are one span."""
    label, fragments, mention = annotation
    covered = " ".join(text[start:end] for start, end in fragments)
    if mention is not None and len(fragments) > 1 and covered.split() == mention.split():
        mention = None
    spans: list[RawSpan] = []
    for start, end in fragments:
        if spans and spans[-1].end <= start and not text[spans[-1].end : start].strip():
            start = spans.pop().start
        spans.append(RawSpan(start, end, label, mention))
    return spans
