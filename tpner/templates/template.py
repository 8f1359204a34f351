"""Prompt templates: sentences with the slots {span}, {label} and {topic}."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from tpner.config import Config, read_toml
from tpner.text.tokens import Language

_SLOT = re.compile(r"\{([^{}]*)\}")
_TOPIC_CLAUSE = re.compile(r"\[([^\[\]]*\{topic\}[^\[\]]*)\]")


class Templates(Config):
    """Square brackets mark the clause that is dropped when a type has no topic word."""

    positive: tuple[str, ...] = Field(min_length=1)
    negative: str

    @model_validator(mode="after")
    def _check_slots(self) -> Self:
        for template in self.positive:
            _check_template(template, {"span", "label"}, {"topic"}, "{span} is a {label} entity")
        _check_template(self.negative, {"span"}, set(), "{span} is not an entity")
        return self


def read_default_templates(language: Language) -> Templates:
    path = Path(__file__).with_name(f"{language}.toml")
    return Templates.parse(read_toml(path), source=path)


def fill_template(template: str, *, wording: str = "", topic: str | None = None) -> tuple[str, str]:
    """Return the text before and after the span. With no topic, a bare {topic} gets `wording`."""
    values = {"label": wording, "topic": topic or wording}
    template = _TOPIC_CLAUSE.sub(r"\1" if topic else "", template)
    before, after = (_SLOT.sub(lambda m: values[m[1]], part) for part in template.split("{span}"))
    return before, after


def _check_template(template: str, required: set[str], optional: set[str], example: str) -> None:
    slots = _SLOT.findall(_TOPIC_CLAUSE.sub("", template))
    for slot in sorted(required - set(slots)):
        raise ValueError(f"Template {template!r} has no {{{slot}}} slot. Add one: {example!r}.")
    for slot in sorted(set(_SLOT.findall(template)) - required - optional):
        allowed = ", ".join(f"{{{name}}}" for name in sorted(required | optional))
        raise ValueError(f"Template {template!r} cannot have a {{{slot}}} slot. Use {allowed}.")
    if template.count("{span}") > 1:
        raise ValueError(f"Template {template!r} has several {{span}} slots. Keep one.")
