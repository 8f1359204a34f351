"""One token a row, in a column file or a table."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise

from tpner.errors import DataError
from tpner.formats.alignment import build_entities, join_tokens
from tpner.formats.diagnostics import AmbiguityError
from tpner.formats.fields import (
    LABEL_KEYS,
    SINGLE_TOKEN_KEYS,
    Row,
    create_key_error,
    find_key,
    is_text_key,
    normalize_key,
)
from tpner.formats.layouts.tags import TagDecoder, create_tag_error, detect_tag_scheme, list_tags
from tpner.formats.source import Source
from tpner.records import Record

type Cells = list[str]
type CellLoader = Callable[[Source], Iterable[Cells | str]]
"""Yields the cells of each token, no cells at a blank line, and a string for a sentence's text."""
type BoundaryTest = Callable[[Cells, Cells], bool]
"""From the first row of the current sentence and the next row: whether that starts a sentence."""

_SAMPLE_SIZE = 2000
_CHUNK_TAG = re.compile(r"O|[BIES](-(NP|VP|PP|ADJP|ADVP|SBAR|PRT|CONJP|INTJ|LST|UCP))?|M")
_IDENTIFIER = re.compile(r"[\x20-\x7e句子]*\d|")


def has_one_token_a_row(rows: list[Row], keys: list[str]) -> bool:
    has_tokens = any(normalize_key(key) in SINGLE_TOKEN_KEYS for key in keys)
    for key in keys if len(keys) > 1 and "entities" not in keys else ():
        cells = [str(row.get(key)) for row in rows]
        if all(re.fullmatch(r"[^\s\[,]*", c) for c in cells) and (
            scheme := detect_tag_scheme(cells)
        ):
            is_marked = scheme in ("prefix", "suffix") and set(cells) > {"O"}
            if is_marked or (has_tokens and normalize_key(key) in LABEL_KEYS):
                return True
    return False


def read_keyed_rows(
    source: Source, load_rows: Callable[[Source], Iterable[Row]], keys: list[str]
) -> Iterator[Record]:
    def load_cells(source: Source) -> Iterator[Cells]:
        previous_line = 0
        for row in load_rows(source):
            follows_blank, previous_line = source.line > previous_line + 1, source.line
            if follows_blank and source.is_table:
                yield []
            source.line = previous_line
            yield ["" if row.get(key) is None else str(row[key]) for key in keys]

    return read_token_rows(source, load_cells, keys)


def read_token_rows(source: Source, load_cells: CellLoader, keys: list[str]) -> Iterator[Record]:
    """Group tokens into records. `keys` are the names of the columns, or their numbers."""
    sample = list(islice(source.scan(load_cells), _SAMPLE_SIZE))
    rows = [row for row in sample if isinstance(row, list) and len(row) == len(keys)]
    columns = [[row[index] for row in rows] for index in range(len(keys))]
    tag_indices = _select_tag_columns(source, load_cells, keys, columns)
    token_index = _select_token_column(source, keys, columns, tag_indices)
    if has_positions := _has_position_digits(columns[token_index]):
        source.log_info("Each token ends in its position within a word, which is removed.")
    # In a column file with blank lines, they are the boundaries.
    has_blanks = keys[0].isdecimal() and any(row and not above for above, row in pairwise(sample))
    is_boundary = None if has_blanks else _detect_boundaries(keys, columns, token_index)

    def group_rows(
        rows: Iterable[Cells | str],
    ) -> Iterator[tuple[str | None, list[Cells], list[int]]]:
        text, sentence, lines = None, list[Cells](), list[int]()
        for row in chain(rows, [None]):
            line = source.line
            if isinstance(row, str):
                text = row
                continue
            if row and len(row) != len(keys):
                row = _restore_token(row, len(keys), token_index)
            if is_boundary and row is not None:
                is_complete = row and sentence and is_boundary(sentence[0], row)
            else:
                is_complete = not row and (sentence or text is not None)
            if is_complete:
                yield text, sentence, lines or [line]
                text, sentence, lines = None, [], []
            if row:
                sentence.append(row)
                lines.append(line)

    def get_tags(sentence: list[Cells], index: int) -> list[str]:
        tags = [row[index] for row in sentence]
        return list_tags(tags, source.options.tag_names) if source.options.tag_names else tags

    sentences = [sentence for _, sentence, _ in group_rows(sample)]
    decoders = {i: TagDecoder(source, [get_tags(s, i) for s in sentences]) for i in tag_indices}
    for text, sentence, lines in group_rows(load_cells(source)):
        source.line = lines[0]
        tokens = [row[token_index] for row in sentence]
        if has_positions:  # A lone digit is the position of a space.
            tokens = [token[0] if token[1:] else " " for token in tokens]
        text = join_tokens(tokens) if text is None else text
        try:
            spans = []
            for index, decoder in decoders.items():
                tags = get_tags(sentence, index)
                if invalid := [tags.index(tag) for tag in set(tags) if not decoder.is_valid(tag)]:
                    source.line = lines[min(invalid)]
                    raise create_tag_error(tags[min(invalid)])
                spans += decoder.decode_spans(text, tokens, tags)
            yield Record(text, build_entities(source, text, spans))
        except DataError as error:
            source.reject_row(error)


def _restore_token(row: Cells, width: int, token_index: int) -> Cells:
    """Fit a row to `width`. Splitting removes a token that is a space, and cuts one with spaces."""
    end = token_index + 1 + len(row) - width
    if end < token_index:
        return [row[0], *[""] * (width - 2), row[-1]]
    parts = row[token_index:end]
    return [*row[:token_index], " ".join(parts if width == 2 else parts[:1]) or " ", *row[end:]]


def _find_column(option: str, requested: str, keys: list[str]) -> int:
    if key := find_key(requested, keys):
        return keys.index(key)
    if requested.strip().isdecimal() and 0 < int(requested) <= len(keys):
        return int(requested) - 1
    raise create_key_error(option, requested, keys)


def _select_tag_columns(
    source: Source, load_cells: CellLoader, keys: list[str], columns: list[list[str]]
) -> list[int]:
    schemes = {index: detect_tag_scheme(column) for index, column in enumerate(columns)}
    indices = [index for index, scheme in schemes.items() if scheme in ("prefix", "suffix")]
    indices = indices or [index for index, scheme in schemes.items() if scheme][-1:]
    requested = source.options.tag_column
    if requested and (source.labels not in ("predicted", "ignored") or len(indices) != 1):
        return [_find_column("--tag-column", key, keys) for key in requested.split(",")]
    if len(indices) > 1:  # Columns of syntactic chunks, and those of only O, hold no entities.
        rows = (row for row in source.scan(load_cells) if isinstance(row, list))
        tags = {(index, row[index]) for row in rows if len(row) == len(keys) for index in indices}
        indices = sorted({i for i, tag in tags if not _CHUNK_TAG.fullmatch(tag)}) or indices[-1:]
    if len(indices) > 1 and source.labels != "ignored":
        choices = [keys[index] for index in indices]
        raise AmbiguityError(
            f"There are tags in the columns {' and '.join(choices)}. Give --tag-column "
            f"{choices[0]} for one, or --tag-column {','.join(choices)} for nested entities."
        )
    return indices or [len(keys) - 1]


def _select_token_column(
    source: Source, keys: list[str], columns: list[list[str]], tag_indices: list[int]
) -> int:
    requested = source.options.text_column
    if requested and (requested.isdecimal() or find_key(requested, keys)):
        return _find_column("--text-column", requested, keys)

    def rank_column(index: int) -> tuple[bool, ...]:
        column = columns[index]
        return (
            normalize_key(keys[index]) not in SINGLE_TOKEN_KEYS,
            all(re.fullmatch(r"[\d.-]*", cell) for cell in column),
            all(map(_IDENTIFIER.fullmatch, column)),
            column[:1] in (["0"], ["1"]),
            not is_text_key(keys[index]),
        )

    indices = [
        i for i in range(len(keys)) if i not in tag_indices and not _is_numbering(columns[i])
    ]
    if not indices:
        raise DataError(
            "There is no column of tokens. Write as in '电 B-FEE', or give --text-column."
        )
    return min(indices, key=rank_column)


def _is_numbering(column: list[str]) -> bool:
    """Whether a column counts tokens or sentences."""
    if len(column) < 3 or not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in column):
        return False
    return all(b - a in (0, 1) or b in (0, 1) for a, b in pairwise(map(int, column)))


def _detect_boundaries(
    keys: list[str], columns: list[list[str]], token_index: int
) -> BoundaryTest | None:
    """Use the sentence id or the restarting token number that gives the most sentences."""
    candidates = [(0, 0, False)]
    for index, column in enumerate(columns):
        runs = [value for value, _ in groupby(filter(None, column))]
        is_named = index != token_index and re.search(r"(?i)sent|句|(\b|_)id\b", keys[index])
        is_numbered = index < token_index and all(map(_IDENTIFIER.fullmatch, runs))
        if len(runs) > 1 and (is_named or is_numbered):
            is_id = len(set(runs)) == len(runs) < len(column)
            candidates.append((len(runs) if is_id else runs.count(runs[0]), index, is_id))
    count, index, is_id = max(candidates)
    if count < 2:
        return None
    if is_id:
        return lambda first, row: row[index] not in ("", first[index])
    return lambda _, row: row[index] == columns[index][0] != ""


def _has_position_digits(tokens: list[str]) -> bool:
    """Whether tokens are as in the Weibo corpus: 电0 费1."""
    matches = [re.fullmatch(r".?([0-9]{1,2})", token) for token in tokens]
    positions = [-1, *(int(match[1]) for match in matches if match)]
    count = sum(position in (0, previous + 1) for previous, position in pairwise(positions))
    return count > 0.95 * len(tokens) and not "".join(tokens).isdecimal()
