"""Which words may become topic words: no function words, and no personal data.

Topic words are stored in a model, put in prompts and served, so the filters prefer to drop an
ordinary word over keeping a name.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from tpner.masking.kinds import classify_name, is_role_name
from tpner.masking.patterns import find_personal_spans, is_plausible_name
from tpner.text.examples import Example
from tpner.text.tokens import Tokens, detokenize_text, tokenize
from tpner.text.words import Word, segment_words

_ADDRESS_SUFFIXES = {
    *"路街巷弄村镇乡区县苑",
    "街道",
    "大道",
    "小区",
    "花园",
    "大厦",
    "公寓",
    "社区",
}
_FUNCTION_TAGS = {"c", "f", "p", "v"}
"""jieba's conjunctions, localizers, prepositions and verbs."""


def read_stop_words(additional: Iterable[str]) -> set[str]:
    """Return the built-in function words and `additional`, normalised as `Word.text` is."""
    built_in = Path(__file__).with_name("stop-words.txt").read_text(encoding="utf-8").split()
    return {*built_in, *(detokenize_text(tokenize(word)).lower() for word in additional)}


def select_words(tokens: Tokens, stop_words: set[str]) -> list[Word]:
    """Return the content words of `tokens`, without occurrences that may be personal data."""
    words = segment_words(tokens)
    personal_indices = find_personal_tokens(tokens, words)
    return [
        word
        for word in words
        if len(word.text) > 1
        and word.text.isalpha()
        and word.text not in stop_words
        and personal_indices.isdisjoint(range(word.start, word.end))
    ]


def find_personal_tokens(tokens: Tokens, words: Sequence[Word]) -> set[int]:
    """Return the indices of tokens in pattern matches, and in likely names and addresses."""
    parts = [f" {token.form}" if token.spaced else token.form for token in tokens]
    indices: set[int] = set()
    if spans := find_personal_spans("".join(parts)):
        for index, end in enumerate(accumulate(map(len, parts))):
            start = end - len(tokens[index].form)
            if any(span.start < end and start < span.end for span in spans):
                indices.add(index)
    for word in words:
        if _is_dictionary_name(word, tokens) or (word.tag == "ns" and len(word.text) > 2):
            indices.update(range(word.start, word.end))
    for first, second in pairwise(words):
        if _is_split_name(first, second):
            indices.update(range(first.start, second.end))
        elif second.text in _ADDRESS_SUFFIXES and len(first.text) > 1:
            indices.update(range(first.start, first.end))
    return indices


def find_proper_nouns(texts: Iterable[Tokens]) -> set[str]:
    """Return, in lower case, the words that are capitalised wherever they occur."""
    forms = {token.form for tokens in texts for token in tokens}
    return {form.lower() for form in forms if form.istitle() and form.lower() not in forms}


def find_personal_mention_words(examples: Sequence[Example]) -> set[str]:
    """Return the words of every mention of a personal type, as they are segmented in context."""
    mentions_by_label = defaultdict(set)
    for example in examples:
        for span in example.spans:
            mention = detokenize_text(example.tokens[span.start : span.end])
            mentions_by_label[span.label].add(mention)
    labels = {label for label, each in mentions_by_label.items() if _is_personal_type(label, each)}
    words = set()
    for example in examples:
        if spans := [span for span in example.spans if span.label in labels]:
            words |= {
                word.text
                for word in segment_words(example.tokens)
                if any(span.start < word.end and word.start < span.end for span in spans)
            }
    return words


def _is_personal_type(label: str, mentions: set[str]) -> bool:
    if classify_name(label) or is_role_name(label):
        return True
    return len(mentions) > 1 and sum(map(is_plausible_name, mentions)) > len(mentions) / 2


def _is_dictionary_name(word: Word, tokens: Tokens) -> bool:
    """jieba tags persons `nr`, but also compounds of ordinary words, such as 银行卡 and 黑名单."""
    if not word.tag.startswith("nr") or len(word.text) < 2:
        return False
    if len(word.text) == 2 or is_plausible_name(word.text):
        return True
    parts = (segment_words(tokens[start : start + 2]) for start in (word.start, word.end - 2))
    return not any(len(part) == 1 and part[0].tag in ("n", "v", "vn") for part in parts)


def _is_split_name(first: Word, second: Word) -> bool:
    """jieba splits a name that its dictionary lacks into a surname and a word, as in 邝|建国."""
    return (
        (len(first.text), len(second.text)) == (1, 2)
        and first.tag not in _FUNCTION_TAGS
        and is_plausible_name(first.text + second.text)
    )
