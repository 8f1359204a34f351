"""Words and parts of speech, from jieba's dictionary. Entity boundaries never depend on them."""

import warnings
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from tpner.text.tokens import Tokens, is_han


class Word(NamedTuple):
    """The tokens `start:end`, in lower case. `tag` is jieba's part of speech, or empty."""

    text: str
    start: int
    end: int
    tag: str


def segment_words(tokens: Tokens) -> list[Word]:
    """Group runs of Chinese characters into words. Any other token is a word by itself."""
    words: list[Word] = []
    start = 0
    for chinese, run in groupby((t.form for t in tokens), lambda f: len(f) == 1 and is_han(f)):
        if chinese:
            segmenter, tags = _load_dictionary()
            for text in segmenter.cut("".join(run), HMM=False):
                words.append(Word(text, start, start + len(text), tags.get(text, "")))
                start += len(text)
        else:
            for form in run:
                words.append(Word(form.lower(), start, start + 1, ""))
                start += 1
    return words


@cache
def _load_dictionary() -> tuple[Any, dict[str, str]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba has old escapes and imports pkg_resources.
        import jieba

    # Built here because jieba's own start-up trusts a marshal file that other users can write.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    with segmenter.get_dict_file() as file:
        columns = file.read().decode("utf-8").split()
    return segmenter, dict(zip(columns[0::3], columns[2::3], strict=True))
