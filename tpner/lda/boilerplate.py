"""Boilerplate: clauses that many texts repeat verbatim, whatever they are about.

Frequency alone would also remove a common complaint. A complaint is either a text's only content
or occurs with related words, whereas a script occurs with any subject.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

_MIN_TEXT_COUNT = 5
_MIN_TEXT_SHARE = 0.02
_MIN_CO_OCCURRENCE = 0.9
"""Clauses that occur in this share of a clause's texts belong to the same passage."""
_MIN_CONTENT_SHARE = 0.8
"""Of a boilerplate clause's texts, the share that must have other content."""
_MAX_SIMILARITY_RATIO = 1.5
"""How much more that content may resemble itself than it resembles the whole corpus."""
_COURTESY = re.compile(r"您|感谢|谢谢|祝|抱歉|再见|thank|welcome|regards|sorry", re.IGNORECASE)


def read_ticket_words() -> list[str]:
    """Return the words that frame a ticket on any subject, in wordings too varied to repeat."""
    return Path(__file__).with_name("ticket-words.txt").read_text(encoding="utf-8").split()


def find_boilerplate(
    clauses: Sequence[str], text_clauses: csr_array, clause_words: csr_array
) -> list[int]:
    """Return the indices of boilerplate clauses.

    Args:
        text_clauses: (texts, clauses) indicators, over distinct texts.
        clause_words: (clauses, words) counts.
    """
    frequencies = text_clauses.sum(axis=0)
    has_words = clause_words.sum(axis=1) > 0
    min_frequency = max(_MIN_TEXT_COUNT, _MIN_TEXT_SHARE * text_clauses.shape[0])
    frequent = np.flatnonzero(has_words & (frequencies >= min_frequency)).tolist()
    frequent.sort(key=lambda index: -frequencies[index])
    boilerplate = [index for index in frequent if _COURTESY.search(clauses[index])]

    is_content = has_words.copy()
    is_content[boilerplate] = False
    for index in frequent:
        if not is_content[index]:
            continue
        rows = text_clauses[:, [index]].nonzero()[0]
        in_passage = text_clauses[rows].sum(axis=0) >= _MIN_CO_OCCURRENCE * len(rows)
        content = text_clauses.multiply(is_content & ~in_passage) @ clause_words
        if _is_representative(csr_array(normalize(content)), rows.tolist()):
            boilerplate.append(index)
            is_content[index] = False
    return boilerplate


def _is_representative(vectors: csr_array, rows: list[int]) -> bool:
    """Whether `rows` of the unit-length or zero `vectors` look like a random sample of them."""
    has_content = vectors.sum(axis=1) > 0
    row_count, total_count = has_content[rows].sum(), has_content.sum()
    if row_count < _MIN_CONTENT_SHARE * len(rows):
        return False
    row_sum = vectors[rows].sum(axis=0)
    # Mean cosine similarities over pairs of different texts.
    within = (row_sum @ row_sum - row_count) / (row_count - 1)
    overall = (row_sum @ vectors.sum(axis=0) - row_count) / (total_count - 1)
    return bool(within <= _MAX_SIMILARITY_RATIO * overall + 1e-9)
