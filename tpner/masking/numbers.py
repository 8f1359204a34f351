"""Phone, identity, card and account numbers, by their shapes, checksums and keywords."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tpner.analysis.folding import IGNORED
from tpner.analysis.values import SPOKEN_DIGITS
from tpner.masking.kinds import ACCOUNT, CARD, IDENTITY, PHONE
from tpner.text.spans import Span

_DIGIT = "0-9零〇一幺二两三四五六七八九"
_GROUP = re.compile(rf"[{_DIGIT}]+(?:(?:x(?![a-z])|叉))?")
_RUN = re.compile(rf"{_GROUP.pattern}(?:[-‐−~ .·,、/(){IGNORED}]{{1,3}}{_GROUP.pattern})*(?: x\b)?")
_OTHER_NUMERALS = re.compile(
    r"(?<![\d-])(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d(?!\d)"
    r"|(?<!\d)[0-2]?\d:[0-5]\d(?::\d\d)?(?!\d)"
    r"|(?<=\d)[一两](?=[直起样般下个次共定些天笔张])"
)
"""Dates, times, and words such as 一直 after a number."""
_MONTH_AND_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_COMPACT_DATE = re.compile(rf"(?:19|20)\d\d{_MONTH_AND_DAY}(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_IDENTITY = re.compile(rf"[1-9]\d{{5}}(?:(?:19|20)\d\d{_MONTH_AND_DAY}\d{{3}}[\dx])")
_OLD_IDENTITY = re.compile(rf"[1-8]\d{{7}}{_MONTH_AND_DAY}\d{{3}}")
_CARD = re.compile(r"(?:62|60|9[45]|4\d|5[1-5]|3[457])\d{13,17}")
_MOBILE = re.compile(r"(?:(?:00)?86|0)?1[3-9]\d{9}")
_LANDLINE = re.compile(r"(?:(?:00)?860?|0)(?:10|2\d|[3-9]\d\d)[2-9]\d{6,7}")
_MAX_DIGITS = 19
_MIN_BARE_DIGITS = 7
"""Without a keyword, a shorter number is taken for a quantity or a public hotline."""

_LINK = r"号?码?(?:就?是|为|[ :=#(,]|no\.?|改[成为]|那个|[嗯呃啊]){0,4}"
_KEYWORDS = {
    IDENTITY: "身份证件?|证件|护照|passport",
    CARD: "卡号|card number",
    PHONE: "电话|手机|座机|固话|联系方式|号码|phone|mobile|tel",
    ACCOUNT: "[账帐][号户]|户号|(?:客户|用户|会员)(?:编号|编码|号|id)"
    "|微信号?|qq|account(?: number)?",
}
_KEYWORD_BEFORE = re.compile(
    f"(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _KEYWORDS.items())}){_LINK}$"
)
_CODE_AFTER_KEYWORD = re.compile(
    rf"(?:(?P<{IDENTITY}>{_KEYWORDS[IDENTITY]})|(?P<{ACCOUNT}>{_KEYWORDS[ACCOUNT]})){_LINK}"
    r"(?=[a-z_-]*\d|[a-z]+_)((?=[\d_-]*[a-z])[a-z\d][a-z\d_-]{4,})"
)
_NON_PERSONAL_BEFORE = re.compile(
    rf"(?:(?:单|流水|序列|批次|型)编?号|[订工运]单|order|ticket|金额|额度|余额)"
    rf"{_LINK}[a-z]{{0,6}}-?$|[¥$] ?$"
)
_UNIT_AFTER = re.compile(r" ?(?:多?[元块万亿%]|度电|积分|千瓦|公里|kwh|rmb)")


class _Group(NamedTuple):
    start: int
    end: int
    digits: str


def find_number_spans(folded: str, *, verified_only: bool) -> Iterator[Span]:
    """Yield the personal numbers of a text that `fold_characters` has folded.

    Args:
        verified_only: Require the shape of a mobile number, or a valid checksum.
    """
    folded = _OTHER_NUMERALS.sub(lambda match: "_" * len(match[0]), folded)
    for run in _RUN.finditer(folded):
        if len(run[0]) >= 5:
            yield from _classify_run(folded, run, verified_only=verified_only)
    for match in _CODE_AFTER_KEYWORD.finditer(folded):
        yield Span(*match.span(3), IDENTITY if match[IDENTITY] else ACCOUNT)


def _classify_run(folded: str, run: re.Match[str], *, verified_only: bool) -> Iterator[Span]:
    """A run may hold several numbers, so try each sequence of its groups, longest first."""
    groups = [
        _Group(*match.span(), match[0].translate(SPOKEN_DIGITS).replace("叉", "x"))
        for match in _GROUP.finditer(folded, *run.span())
    ]
    if run[0].endswith(" x"):
        groups.append(_Group(run.end() - 1, run.end(), "x"))
    context = folded[max(run.start() - 24, 0) : run.start()]
    verified_only = verified_only or _NON_PERSONAL_BEFORE.search(context) is not None
    first = 0
    unclassified: list[_Group] = []
    spans = []
    while first < len(groups):
        candidates = groups[first : first + _MAX_DIGITS]
        while candidates and not (kind := _classify_digits(candidates, verified_only)):
            candidates.pop()
        if candidates and kind:
            spans.append(_build_span(folded, candidates, kind))
        else:
            unclassified.append(groups[first])
        first += len(candidates) or 1
    yield from spans
    if not verified_only:
        for sequence in _join_groups(folded, unclassified):
            if kind := _classify_by_context(folded, sequence):
                yield _build_span(folded, sequence, kind)


def _classify_digits(groups: list[_Group], verified_only: bool) -> str | None:
    digits = "".join(group.digits for group in groups)
    if not 10 <= len(digits) <= _MAX_DIGITS:
        return None
    if _MOBILE.fullmatch(digits):
        return PHONE
    from stdnum import luhn
    from stdnum.iso7064 import mod_11_2

    # A mistyped or misheard digit breaks the checksum, and the rest still identifies a person.
    if _IDENTITY.fullmatch(digits) and (not verified_only or mod_11_2.is_valid(digits.upper())):
        return IDENTITY
    if _CARD.fullmatch(digits) and luhn.is_valid(digits):
        return CARD
    if verified_only:
        return None
    if _OLD_IDENTITY.fullmatch(digits) and len(groups) == 1:
        return IDENTITY
    return PHONE if _LANDLINE.fullmatch(digits) else None


def _join_groups(folded: str, groups: list[_Group]) -> list[list[_Group]]:
    """Join adjacent groups, unless what separates them suggests a list or a decimal point."""
    sequences: list[list[_Group]] = []
    for group in groups:
        separator = folded[sequences[-1][-1].end : group.start] if sequences else "."
        is_spoken_pause = separator in ",、" and not folded[group.start].isascii()
        if is_spoken_pause or not separator.strip(f" -‐−(){IGNORED}"):
            sequences[-1].append(group)
        else:
            sequences.append([group])
    return sequences


def _classify_by_context(folded: str, groups: list[_Group]) -> str | None:
    """The kind of a number of no known shape. Any long number is masked, for recall."""
    start, end = groups[0].start, groups[-1].end
    digits = "".join(group.digits for group in groups)
    context = folded[max(start - 24, 0) : start]
    is_decimal = re.search(r"\d\.$", context) or re.match(r"\.\d", folded[end : end + 2])
    keyword = _KEYWORD_BEFORE.search(context)
    # 账户50000元 is an amount, but 会员号50000积分没到 is an account.
    is_quantity = len(digits) < 11 and _UNIT_AFTER.match(folded, end)
    if len(digits) < 5 or (is_quantity and not (keyword and "号" in keyword[0])):
        return None
    if keyword:
        is_short = len(digits) < _MIN_BARE_DIGITS
        if not (is_short and (keyword[PHONE] or is_decimal)):
            return keyword.lastgroup
    is_grouped_list = len(groups) > 1 and len(digits) < 10 and digits.count("0") > 2
    is_year_range = re.fullmatch(r"(?:(?:19|20)\d\d){2}", digits)
    if len(digits) < _MIN_BARE_DIGITS or is_decimal or is_grouped_list or is_year_range:
        return None
    if _COMPACT_DATE.fullmatch(digits) or (len(digits) < 10 and digits.endswith("0000")):
        return None
    if len(digits) <= 8 or (len(digits) <= 13 and _MOBILE.match(digits)):
        return PHONE
    return CARD if _CARD.fullmatch(digits) else ACCOUNT


def _build_span(folded: str, groups: list[_Group], kind: str) -> Span:
    """Include the plus of a country code, and the opening parenthesis of an area code."""
    start, end = groups[0].start, groups[-1].end
    start -= folded[start - 1 : start] == "+"
    start -= folded[start - 1 : start] == "(" and ")" in folded[start:end]
    return Span(start, end, kind)
