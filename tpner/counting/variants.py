"""Proposals of values to merge, as lines for a schema's `values` tables."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from tpner.counting.counts import Counts

Variants = dict[str, dict[str, list[str]]]
"""The variants of each canonical value, by label."""

_CANDIDATE_COUNT = 300
_PUNCTUATION = re.compile(r"[\W_]+")
_NUMERIC = re.compile(r"[-+\d.w]+")
_COUNTRY_PREFIX = "中国"


def propose_variants(
    counts: Counts, is_shown: Callable[[str, str], bool] = lambda label, value: True
) -> Variants:
    """Group each label's frequent values that `is_shown` accepts and that look like one name."""
    spellings: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for (label, value, spelling), count in counts.spellings.items():
        spellings[label, value][spelling] = count
    proposals: Variants = {}
    for label in sorted(counts.label_text_counts):
        mention_counts = {
            total.value: total.mentions
            for total in counts.list_top_values(label, _CANDIDATE_COUNT)
            if total.value and not _NUMERIC.fullmatch(total.value) and is_shown(label, total.value)
        }
        for values in _cluster_values(mention_counts):
            names = []
            for value in values:
                forms = spellings[label, value]
                forms[value] = mention_counts[value] - forms.total()
                names += [form for form, count in forms.most_common() if count > 0]
            if len(names) > 1:
                proposals.setdefault(label, {})[names[0]] = names[1:]
    return proposals


def format_variants(variants: Variants) -> str:
    """TOML to paste into a schema."""

    def quote_value(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    return "\n\n".join(
        "\n".join(
            [f"[types.{quote_value(label)}.values]"]
            + [f"{quote_value(value)} = {quote_value(names)}" for value, names in table.items()]
        )
        for label, table in variants.items()
    )


def _cluster_values(mention_counts: Mapping[str, int]) -> list[list[str]]:
    """Clusters of values, each with its canonical value first."""
    clusters: dict[str, list[str]] = {}
    for value in mention_counts:
        key = _PUNCTUATION.sub("", value) or value
        clusters.setdefault(value if re.search(r"\d\W\d", value) else key, []).append(value)
    for key in list(clusters):
        short = key.removeprefix(_COUNTRY_PREFIX)
        if short != key and len(short) > 2 and short in clusters:
            clusters[short] += clusters.pop(key)
    suffix_counts = Counter(key[-2:] for key in clusters if len(key) >= 4)
    for key in sorted(clusters, key=len):
        expansions = [other for other in clusters if _is_abbreviation(key, other, suffix_counts)]
        if len(expansions) == 1:  # 中行 is left alone if both 中国银行 and 中信银行 occur.
            clusters[expansions[0]] += clusters.pop(key)
    return list(clusters.values())


def _is_abbreviation(short: str, full: str, suffix_counts: Mapping[str, int]) -> bool:
    """招行 takes a character from each half of 招商银行; 招商 drops a suffix that others share."""
    if len(short) < 2 or len(full) < 4 or re.search(r"[\x00-\x7f]", short + full):
        return False
    if short == full[:-2]:
        return suffix_counts[full[-2:]] > 1
    if len(short) != 2 or short in full:
        return False
    return any(
        len(name) in (4, 5) and short[0] in name[:2] and short[1] in name[-2:]
        for name in (full, full.removeprefix(_COUNTRY_PREFIX))
    )
