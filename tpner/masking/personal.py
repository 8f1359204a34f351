"""`--mask personal`: patterns, column names, and the pre-trained model for names and addresses."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from tpner.analysis.folding import fold_characters
from tpner.masking import kinds
from tpner.masking.patterns import extend_address, find_personal_spans, is_plausible_name
from tpner.records import Record
from tpner.text.spans import Span

if TYPE_CHECKING:
    from tpner.model import Model

_MODEL_TYPES = {
    kinds.NAME: {
        "wording": "人名",
        "description": "人的姓名或称呼",
        "examples": ["张伟", "李女士"],
    },
    kinds.ADDRESS: {"wording": "地址", "description": "住址、门牌、小区或村庄"},
}
_THRESHOLD = 0.05
_UNUSUAL_NAME_THRESHOLD = 0.5
"""For a name that starts with no known surname."""
_MIN_ADDRESS_LENGTH = 4
_ADDRESS_GAP = re.compile(r"(?:(?![到和与或去往])[\w -]){0,4}")
_PLACEHOLDER = re.compile(
    r"[\W_]*|无|暂无|没有|未知|不详|匿名|保密|未提供|未留|同上|本人|客户|用户|先生|女士|空|是|否"
    r"|n/?a|nan|null|none|unknown|0"
)
_NUMBER_OR_CODE = re.compile(r"[a-z\d]|[零〇一幺二两三四五六七八九]{3}")


@cache
def load_personal_model(device: str = "auto", backbone: str | None = None) -> Model:
    """The shipped weights, prompted for names and addresses at a threshold set for recall."""
    from tpner.bundled import from_types
    from tpner.templates.schema import PartialSchema

    schema = PartialSchema.parse({"types": _MODEL_TYPES}, source=__name__)
    return from_types(schema, device=device, backbone=backbone).with_threshold(_THRESHOLD)


def select_model_spans(predicted: Record) -> Iterator[Span]:
    """The entities of `load_personal_model` that are plausible enough to mask."""
    address_parts = []
    for entity in predicted.entities:
        span = Span(entity.start, entity.end, entity.label)
        if entity.label == kinds.ADDRESS:
            address_parts.append(span)
        elif len(entity.text) > 1 and not _PLACEHOLDER.fullmatch(entity.text):
            is_confident = (entity.score or 0) >= _UNUSUAL_NAME_THRESHOLD
            if is_confident or is_plausible_name(entity.text):
                yield span
    if address_parts:
        yield from _join_address_parts(predicted.text, address_parts)


def _join_address_parts(text: str, parts: list[Span]) -> Iterator[Span]:
    """The model may split an address, or omit its house number. A city alone is not masked."""
    matches = [span for span in find_personal_spans(text) if span.label == kinds.ADDRESS]
    joined: list[Span] = []
    for part in sorted([*parts, *matches]):
        if joined and _ADDRESS_GAP.fullmatch(text[joined[-1].end : part.start]):
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, part.end))
        else:
            joined.append(part)
    for span in joined:
        if (end := extend_address(text, span.end)) - span.start >= _MIN_ADDRESS_LENGTH:
            yield span._replace(end=end)


def find_cell_spans(column: str, cell: str) -> list[Span]:
    """The whole cell if `column` names personal data, and else what patterns find in it."""
    kind = kinds.classify_name(column)
    if not kind and kinds.is_role_name(column) and is_plausible_name(cell):
        kind = kinds.NAME
    if kind:
        folded = fold_characters(cell).strip()
        is_expected = kind in (kinds.NAME, kinds.ADDRESS) or _NUMBER_OR_CODE.search(folded)
        if is_expected and not _PLACEHOLDER.fullmatch(folded):
            return [Span(0, len(cell), kind), *find_personal_spans(cell)]
    verified_only = kinds.is_non_personal_number_name(column) and cell.isascii()
    return find_personal_spans(cell, verified_numbers_only=verified_only)
