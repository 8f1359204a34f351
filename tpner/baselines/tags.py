"""Spans as tag sequences, and which tag may follow which."""

from collections.abc import Iterator, Sequence

import numpy as np

from tpner.baselines.settings import Scheme
from tpner.text.examples import Example

_PREFIXES: dict[Scheme, str] = {"BIO": "BIIB", "BMES": "BMES", "BIOES": "BIES"}
"""Of an entity's first, inner and last token, and of a token that is a whole entity."""

OUTSIDE = 0


class TagSet:
    """The tags of a scheme, numbered from `OUTSIDE`.

    One more state, `border`, stands for everything before and after a text. So its row and column
    of a transition matrix score a text's first and last tag, and padding needs no special case.
    """

    def __init__(self, labels: Sequence[str], scheme: Scheme) -> None:
        self.labels = labels
        first, inner, last, single = self._prefixes = tuple(_PREFIXES[scheme])
        prefixes = dict.fromkeys(self._prefixes)
        self.tags = [("O", ""), *((prefix, label) for label in labels for prefix in prefixes)]
        self.border = len(self.tags)
        self._ids = {tag: index for index, tag in enumerate(self.tags)}

        prefix, label = np.array([*self.tags, ("O", "")]).T
        self.continues = np.isin(prefix, [inner, last])
        """(tags + 1,): whether a tag continues the entity of the preceding tag."""
        may_continue = np.isin(prefix, [first, inner])[:, None] & (label[:, None] == label)
        self.ends_entity = np.isin(prefix, [last, single])
        """(tags + 1,): whether a tag may be the last of an entity."""
        may_stop = (self.ends_entity | (prefix == "O"))[:, None]
        self.allowed = np.where(self.continues, may_continue, may_stop)
        """(tags + 1, tags + 1): whether the column's tag may follow the row's."""

    def __len__(self) -> int:
        return len(self.tags)

    def encode(self, example: Example) -> list[int]:
        first, inner, last, single = self._prefixes
        path = [OUTSIDE] * len(example.tokens)
        for start, end, label, *_ in example.spans:
            prefixes = single if end - start == 1 else first + inner * (end - start - 2) + last
            path[start:end] = [self._ids[prefix, label] for prefix in prefixes]
        return path

    def decode_entities(self, path: Sequence[int]) -> Iterator[tuple[int, int, str]]:
        """Yield each entity's start, end and label. `path` is allowed and ends at the border."""
        start = 0
        for end in range(1, len(path)):
            if not self.continues[path[end]]:
                if OUTSIDE < path[start] < self.border:
                    yield start, end, self.tags[path[start]][1]
                start = end
