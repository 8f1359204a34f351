"""The parts of a schema that need no model: words, patterns, canonical values and normalizers."""

import csv
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import regex
from pydantic import AfterValidator, Field

from tpner.analysis.dates import parse_date
from tpner.analysis.folding import build_lookup_key, fold_mention
from tpner.analysis.values import parse_money, parse_number, parse_phone
from tpner.config import Config, format_unknown_name
from tpner.errors import ConfigError
from tpner.records import Entity
from tpner.text.decoding import read_text
from tpner.text.spans import Span, filter_overlapping_spans
from tpner.text.tokens import Tokens, tokenize

PATTERN_TIMEOUT_SECONDS = 1.0
"""For one pattern on one text, plus as much again for each `_CHARACTERS_PER_TIMEOUT`."""
_CHARACTERS_PER_TIMEOUT = 100_000
_DELIMITERS = "\t,;，"
_PARSERS = {"money": parse_money, "number": parse_number, "phone": parse_phone}
_TrieKey = tuple[str, ...]


def _validate_word(word: str) -> str:
    if not tokenize(word):
        raise ValueError(f"{word!r} is blank. Remove it.")
    return word


def _validate_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    return pattern


Word = Annotated[str, AfterValidator(_validate_word)]
Pattern = Annotated[str, AfterValidator(_validate_pattern)]
Normalizer = Literal["money", "number", "date", "phone"]


class TypeRules(Config):
    """The keys of a schema file's type that need no model."""

    words: tuple[Word, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    values: dict[Word, tuple[Word, ...]] = Field(default_factory=dict)
    """The variant spellings of each canonical value. They force no match."""
    normalize: Normalizer | None = None


class Rules(Config):
    """`TypeRules` by label. Words and variants ignore case, width, script and spacing."""

    words: dict[str, tuple[Word, ...]] = Field(default_factory=dict)
    patterns: dict[str, tuple[Pattern, ...]] = Field(default_factory=dict)
    values: dict[str, dict[Word, tuple[Word, ...]]] = Field(default_factory=dict)
    normalizers: dict[str, Normalizer] = Field(default_factory=dict)
    replaced: tuple[Rules, ...] = Field(default=(), exclude=True, repr=False)
    """The rules that these replaced. Masking still applies them; they are never saved."""

    @classmethod
    def from_types(cls, types: Mapping[str, TypeRules]) -> Self:
        def collect_key(name: str) -> dict[str, Any]:
            return {label: v for label, rules in types.items() if (v := getattr(rules, name))}

        return cls(
            words=collect_key("words"),
            patterns=collect_key("patterns"),
            values=collect_key("values"),
            normalizers=collect_key("normalize"),
        )

    def model_post_init(self, _: object) -> None:
        """Build the indexes now, so that a conflict is reported before any training."""
        self._trie, self._canonical_values  # noqa: B018

    @property
    def labels(self) -> list[str]:
        """The types that words or patterns match."""
        return sorted({*self.words, *self.patterns})

    def replace_with(self, rules: Rules) -> Rules:
        """A copy of `rules` that records these as replaced."""
        return rules.model_copy(update={"replaced": (*self.replaced, self)})

    def select_labels(self, labels: Collection[str]) -> Rules:
        """The rules of the types `labels` alone."""
        tables = {
            name: {label: value for label, value in table.items() if label in labels}
            for name, table in self.model_dump().items()
        }
        return Rules(**tables, replaced=tuple(r.select_labels(labels) for r in self.replaced))

    def match(self, text: str, tokens: Tokens | None = None) -> list[Entity]:
        """Entities that do not overlap, scored 1. The longer match wins, then the earlier."""
        spans = filter_overlapping_spans(self.find_spans(text, tokens))
        return [Entity(span.start, span.end, span.label, score=1.0) for span in spans]

    def find_spans(self, text: str, tokens: Tokens | None = None) -> list[Span]:
        """Every match of a word or pattern, overlapping ones included, in character offsets."""
        spans: list[Span] = []
        if self.words:
            spans += self._match_words(tokenize(text) if tokens is None else tokens)
        for label, pattern in self._compiled_patterns:
            spans += _match_pattern(pattern, text, label)
        return spans

    def compute_value(self, label: str, mention: str, reference: date | None = None) -> str | None:
        """The canonical value of `mention`. `reference` is the date of its text, if known."""
        variants = self._canonical_values.get(label)
        if variants and (value := variants.get(build_lookup_key(mention))):
            return value
        match self.normalizers.get(label):
            case None:
                return fold_mention(mention)
            case "date":
                return parse_date(mention, reference)
            case name:
                return _PARSERS[name](mention)

    def _match_words(self, tokens: Tokens) -> Iterator[Span]:
        forms, trie = _build_trie_key(tokens), self._trie
        for start in range(len(forms)):
            for end in range(start + 1, len(forms) + 1):
                if (prefix := forms[start:end]) not in trie:
                    break
                label = trie[prefix]
                if label and not (_splits_number(tokens, start) or _splits_number(tokens, end)):
                    yield Span(tokens[start].start, tokens[end - 1].end, label)

    @cached_property
    def _trie(self) -> dict[_TrieKey, str | None]:
        """The label of each word, and None for each proper prefix of a word."""
        trie: dict[_TrieKey, str | None] = {}
        for label, words in self.words.items():
            for word in words:
                key = _build_trie_key(tokenize(word))
                if (other := trie.get(key)) not in (None, label):
                    raise ConfigError(f"{word!r} is listed as {other} and as {label}. Keep one.")
                for end in range(1, len(key)):
                    trie.setdefault(key[:end], None)
                trie[key] = label
        return trie

    @cached_property
    def _canonical_values(self) -> dict[str, dict[str, str]]:
        """The canonical value by label and lookup key."""
        tables: dict[str, dict[str, str]] = {label: {} for label in self.values}
        for label, values in self.values.items():
            for value, variants in values.items():
                for variant in value, *variants:
                    other = tables[label].setdefault(build_lookup_key(variant), value)
                    if other != value:
                        raise ConfigError(
                            f"{variant!r} of type {label} has the values {other!r} and "
                            f"{value!r}. Keep one."
                        )
        return tables

    @cached_property
    def _compiled_patterns(self) -> list[tuple[str, regex.Pattern]]:
        return [(label, regex.compile(p)) for label, each in self.patterns.items() for p in each]


def _match_pattern(pattern: regex.Pattern, text: str, label: str) -> list[Span]:
    """Match as if `text` had LF line ends and no BOM, unless `pattern` itself names CR."""
    offsets = None
    if ("\r" in text and r"\r" not in pattern.pattern) or text.startswith("\ufeff"):
        offsets = [m.start() for m in regex.finditer(r"(?s)(?!^\ufeff|\r\n).", text)]
        text = "".join(text[index] for index in offsets).replace("\r", "\n")
    timeout = PATTERN_TIMEOUT_SECONDS * (1 + len(text) // _CHARACTERS_PER_TIMEOUT)
    try:
        matches = pattern.finditer(text, timeout=timeout, concurrent=True)
        bounds = [match.span() for match in matches if match[0].strip()]
    except TimeoutError:
        raise ConfigError(
            f"The pattern '{pattern.pattern}' of type {label} timed out after {timeout:g} s on a "
            f"text of {len(text):,} characters. Remove nested or overlapping repetition from it."
        ) from None
    if offsets:
        bounds = [(offsets[start], offsets[end - 1] + 1) for start, end in bounds]
    return [Span(start, end, label) for start, end in bounds]


def _build_trie_key(tokens: Tokens) -> _TrieKey:
    return tuple(token.form.lower() for token in tokens)


def _splits_number(tokens: Tokens, boundary: int) -> bool:
    """Each digit is a token, but the word 95598 must not match in the number 1955980."""
    if not 0 < boundary < len(tokens) or tokens[boundary].spaced:
        return False
    return tokens[boundary - 1].form.isdigit() and tokens[boundary].form.isdigit()


class DictionaryEntry(NamedTuple):
    word: str
    label: str
    value: str | None = None


def add_dictionary(
    types: dict[str, dict[str, Any]] | None, path: Path
) -> dict[str, dict[str, Any]]:
    """Add the entries of the dictionary file `path` to `types`, and return it.

    Args:
        types: A JSON dump of `TypeRules` by label. If empty, the dictionary defines the types.
    """
    types = types or {}
    for word, label, value in list(read_dictionary(path, types)):
        rules = types.setdefault(label, {"words": [], "values": {}})
        rules["words"].append(word)
        if value:
            rules["values"].setdefault(value, []).append(word)
    return types


def read_dictionary(path: Path, labels: Collection[str]) -> Iterator[DictionaryEntry]:
    """Yield the entry on each line. Its type must be one of `labels`, unless that is empty."""
    for line_number, line in enumerate(regex.split(r"\r\n?|\n", read_text(path)), start=1):
        if not line.strip(f"{_DELIMITERS} \u3000"):
            continue
        cells = _split_dictionary_line(line, labels)
        if len(cells) not in (2, 3) or (line.startswith('"') and line.count('"') == 1):
            raise ConfigError(
                f"{path}, line {line_number}: {line[:60]!r} is not a word and a type. Write the "
                "word, the type and optionally a value, separated by tabs or commas."
            )
        if labels and cells[1] not in labels:
            cause = format_unknown_name("type", cells[1], labels)
            raise ConfigError(f"{path}, line {line_number}: {cause}")
        yield DictionaryEntry(*cells)


def _split_dictionary_line(line: str, labels: Collection[str]) -> list[str]:
    if delimiter := next((mark for mark in _DELIMITERS if mark in line), None):
        cells = next(csv.reader([line], delimiter=delimiter))
    else:  # A word may contain spaces, so only a known type shows that a value follows.
        cells = line.rsplit(maxsplit=2)
        if len(cells) < 3 or cells[1] not in labels or cells[2] in labels:
            cells = line.rsplit(maxsplit=1)
    return [cell.strip() for cell in cells if tokenize(cell)]
