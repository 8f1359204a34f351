"""Topic words as data: what `mine-topics --json` prints, a user edits and a model stores."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from tpner.config import Config, read_json
from tpner.errors import ConfigError


class TopicWord(Config):
    word: str = Field(pattern=r"\S")
    weight: float = 0.0
    """The word's probability in its type's topic. Prompts use the order, not the weight."""

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_word(cls, value: Any) -> Any:
        return {"word": value} if isinstance(value, str) else value


Topics = Mapping[str, Sequence[TopicWord]]
"""For each label, its words with the best first."""


def read_topics(path: Path) -> Topics:
    data = read_json(path)
    if not isinstance(data, dict) or not all(isinstance(words, list) for words in data.values()):
        raise ConfigError(f'{path} must give each type a list of words: {{"业务需求": ["申请"]}}.')
    return {
        label: [TopicWord.parse(word, source=f"{path}: {label}") for word in words]
        for label, words in data.items()
    }


def serialize_topics(topics: Topics) -> str:
    data = {label: [word.model_dump() for word in words] for label, words in topics.items()}
    return json.dumps(data, ensure_ascii=False, indent=2)
