"""Tag sequences: BIO, IOB1, IOE, BMES, BIOES and BILOU, as prefixes or suffixes, and bare types."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from tpner.errors import DataError
from tpner.formats.alignment import RawSpan, align_tokens, build_entities
from tpner.formats.fields import Row, parse_cell
from tpner.formats.source import Source
from tpner.records import Entity

TOKEN_SEPARATOR = "\x02"
"""Between the tokens and between the tags of PaddleNLP's files."""
_TYPE = r"(?P<type>(?!.*[ |+,;][BIMESLU]-)(?!.* O$)[^\0-\x20][^\0-\x1f]*)"
_SCHEMES = {
    "prefix": re.compile(rf"(?P<position>[BIMESLU](?=[-_])|[bimes](?=-)).{_TYPE}"),
    "suffix": re.compile(rf"{_TYPE}[-_](?P<position>[BIMESLU])"),
    "untyped": re.compile(r"(?P<position>[BIMES])"),
    "bare": re.compile(r"(?P<type>[^\W\d][\w.:/-]*)"),
}
_TOKENIZERS: dict[str, Callable[[str], Sequence[str]]] = {
    "characters": lambda text: text,
    "non-space characters": lambda text: "".join(text.split()),
    "trimmed characters": str.strip,
    "words": str.split,
}


@lru_cache(maxsize=4096)
def parse_tag(tag: str, scheme: str) -> tuple[str, str] | None:
    """Return the position, such as B or O, and the type. None if `tag` is not in `scheme`."""
    if (tag := tag.strip()) in ("O", "o"):
        return "O", ""
    if not (match := _SCHEMES[scheme].fullmatch(tag)):
        return None
    parts = match.groupdict()
    return parts.get("position", "I").upper(), parts.get("type", "ENTITY")


def is_tag(cell: str) -> bool:
    return bool(parse_tag(cell, "prefix") or parse_tag(cell, "suffix"))


def detect_tag_scheme(tags: Iterable[str]) -> str | None:
    """Return the scheme of most of `tags`. Without an O, only the marked schemes are certain."""
    counts = Counter(tags)
    outside_count = counts.pop("O", 0) + counts.pop("o", 0)
    has_outside = 4 * outside_count >= counts.total() and outside_count > 0
    for scheme in _SCHEMES if has_outside else ("prefix", "suffix"):
        valid_count = sum(count for tag, count in counts.items() if parse_tag(tag, scheme))
        if 2 * valid_count >= counts.total() and valid_count + outside_count:
            return scheme
    return None


def list_tags(value: Any, tag_names: str | None = None) -> list[str]:
    """Return the tags of a list or cell. `tag_names` is --tag-names, for tag numbers."""
    if not isinstance(value := parse_cell(value), list):
        value = re.findall(r"[^\s\x02,]+", "" if value is None else str(value))
    tags = list(map(str, value))
    if tag_names:
        names = {str(index): name.strip() for index, name in enumerate(tag_names.split(","))}
        return [names.get(tag, tag) for tag in tags]
    return tags


class TagDecoder:
    """Decodes one file's tag sequences, with the scheme of a `sample` of them."""

    def __init__(self, source: Source, sample: list[list[str]]) -> None:
        self._source = source
        tags = list(chain.from_iterable(sample))
        self._scheme = detect_tag_scheme(tags) or "prefix"
        chunks: list[tuple[int, str, str, bool]] = []
        for sequence in sample:
            chunks += self._split_chunks([t if self.is_valid(t) else "O" for t in sequence])
        self._has_end_tags = any(positions.strip("BI") for _, positions, _, _ in chunks)
        # In IOB1, B only separates adjacent entities of one type. IO and IOE have no B.
        begins = [(p[0], is_adjacent) for _, p, _, is_adjacent in chunks]
        self._has_begin_tags = ("B", False) in begins or any(p in "SUM" for p, _ in begins)

    def is_valid(self, tag: str) -> bool:
        return parse_tag(tag, self._scheme) is not None

    def decode_spans(self, text: str, tokens: Sequence[str], tags: list[str]) -> list[RawSpan]:
        if len(tokens) != len(tags):
            raise DataError(f"There are {len(tags)} tags for {len(tokens)} tokens.")
        starts, spans = align_tokens(text, tokens), []
        for first, positions, label, _ in self._split_chunks(tags):
            lacks_end = self._has_end_tags and positions[-1] not in "ELSU"
            if self._has_begin_tags and (lacks_end or positions[0] not in "BSU"):
                if self._source.labels == "predicted":
                    self._source.count_warning("Broken tag sequences, which count as no entity")
                    continue
                self._source.count_warning("Entities that lack their begin or end tag, kept")
            last = first + len(positions) - 1
            spans.append(RawSpan(starts[first], starts[last] + len(tokens[last]), label))
        return spans

    def _split_chunks(self, tags: list[str]) -> Iterator[tuple[int, str, str, bool]]:
        """Yield each entity's first index, positions, type, and whether it follows its type."""
        first, positions, current, is_adjacent = 0, "", "", False
        for index, tag in enumerate([*tags, "O"]):
            if tag == "O" and not positions:
                continue
            if (parts := parse_tag(tag, self._scheme)) is None:
                raise create_tag_error(tag)
            position, label = parts
            follows_type = bool(positions) and label == current
            if positions and (position in "BSU" or label != current or positions[-1] in "ELSU"):
                yield first, positions, current, is_adjacent
                positions = ""
            if label:
                if not positions:
                    first, current, is_adjacent = index, label, follows_type
                positions += position


def create_tag_error(tag: str) -> DataError:
    if tag.lstrip("-").isdecimal():
        return DataError(
            f"Tag number {tag} has no name. Give all names in the order of their numbers, as in "
            "--tag-names O,B-FEE,I-FEE."
        )
    return DataError(f"{tag[:40]!r} is no tag of this file's scheme. Write O, B-FEE or I-FEE.")


class TagColumn:
    """Reads the tag sequences under one key. `sample` holds pairs of a text and its value."""

    def __init__(self, source: Source, key: str, sample: list[tuple[Any, Any]]) -> None:
        self.key, self._source = key, source
        pairs = [(text, list_tags(value, source.options.tag_names)) for text, value in sample]
        self._decoder = TagDecoder(source, [tags for _, tags in pairs])
        fits = Counter(
            self._find_tokenizer(t, len(tags)) for t, tags in pairs if isinstance(t, str)
        )
        character_count = fits.total() - fits["words"] - fits[None]
        self._tags_words = 2 * fits["words"] > character_count

    @staticmethod
    def _find_tokenizer(text: str, tag_count: int) -> str | None:
        return next((n for n, split in _TOKENIZERS.items() if len(split(text)) == tag_count), None)

    def read_labels(
        self, row: Row, text: str, tokens: Sequence[str] | None
    ) -> tuple[str, tuple[Entity, ...]]:
        if not (tags := list_tags(row[self.key], self._source.options.tag_names)):
            if text.strip():
                self._source.count_warning(f"Rows with no {self.key!r}, read as having no entity")
            return text, ()
        if tokens is None:
            name = self._find_tokenizer(text, len(tags))
            if name is None or (name == "words" and not self._tags_words):
                raise DataError(
                    f"There are {len(tags)} tags for {len(text)} characters or "
                    f"{len(text.split())} words. Give one tag for each."
                )
            tokens = _TOKENIZERS[name](text)
        spans = self._decoder.decode_spans(text, tokens, tags)
        return text, build_entities(self._source, text, spans)
