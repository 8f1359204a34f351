"""Rasa's YAML training data: `查[电费](FEE)` and `[电表]{"entity": "DEV"}坏了`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tpner.errors import DataError
from tpner.formats.alignment import build_entities
from tpner.formats.source import Source
from tpner.formats.text.plain import remove_marks
from tpner.records import Record

_MARK = re.compile(
    r"\[(?P<mention>[^\[\]]+)\](?:\((?P<type>[^():]+)(?::[^()]*)?\)|(?P<json>\{[^{}]*\}|\[\{.*?\}\]))"
)


def detect_format(source: Source) -> bool:
    is_yaml = source.path.suffix.lower() in (".yml", ".yaml")
    return is_yaml or "nlu:" in map(str.rstrip, source.head[:5])


def read_records(source: Source) -> Iterator[Record]:
    import yaml

    content = "".join(source.read_lines())
    try:  # Nodes, unlike the values that they give, have line numbers.
        items = _get_children(yaml.compose(content, yaml.SafeLoader))["nlu"].value
        examples = [example for item in items for example in _list_examples(_get_children(item))]
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        source.line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 0
        raise DataError(
            "This is not valid Rasa YAML, with `nlu`, `intent` and `examples`. --format text "
            "reads each line unchanged."
        ) from error
    for source.line, line, intent in examples:
        try:
            text, spans = remove_marks(line, _MARK, _list_types)
            yield Record(text, build_entities(source, text, spans), {"intent": intent})
        except DataError as error:
            source.reject_row(error)


def _get_children(node: Any) -> dict[str, Any]:
    return {key.value: value for key, value in node.value}


def _list_examples(item: dict[str, Any]) -> Iterator[tuple[int, str, str]]:
    """Synonyms, regular expressions and lookup tables have examples too, but no intent."""
    if "intent" not in item:
        return
    intent, node = item["intent"].value.strip(), item["examples"]
    if isinstance(node.value, str):
        for number, line in enumerate(node.value.split("\n"), start=node.start_mark.line + 2):
            if text := line.strip().removeprefix("-").strip():
                yield number, text, intent
        return
    for child in node.value:
        text_node = child if isinstance(child.value, str) else _get_children(child)["text"]
        yield child.start_mark.line + 1, text_node.value.strip(), intent


def _list_types(match: re.Match[str]) -> list[str]:
    if match["type"]:
        return [match["type"]]
    try:
        value = json.loads(match["json"])
        return [each["entity"].strip() for each in (value if isinstance(value, list) else [value])]
    except AttributeError, LookupError, TypeError, ValueError:
        raise DataError(f'Invalid mark {match[0]!r}. Write [电表]{{"entity": "DEV"}}.') from None
