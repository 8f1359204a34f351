"""A stand-in for `Model` whose predictions a test dictates."""

import re
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from tpner.postprocessing import build_entities
from tpner.records import Entity, Explanation, Record, ScoredPrompt
from tpner.templates.rules import Rules
from tpner.templates.schema import read_schema


@dataclass
class ScriptedModel:
    """Predicts the first match of each regular expression in `script` as its label."""

    script: dict[str, str]
    rules: Rules = field(default_factory=Rules)
    nested: bool = False
    calls: SimpleNamespace = field(
        default_factory=lambda: SimpleNamespace(texts=[], interrupt_at=None, load_count=0)
    )

    @property
    def labels(self):
        return tuple(sorted({*self.script.values(), *self.rules.labels}))

    @property
    def schema(self):
        return SimpleNamespace(rules=self.rules, nested=self.nested)

    @property
    def cache_key(self):
        return repr((self.script, self.rules))

    def with_rules(self, schema):
        return replace(self, rules=self.rules.replace_with(read_schema(schema).rules()))

    def without_rules(self):
        return replace(self, rules=Rules())

    def open_model(self, _, *, schema=None, **__):
        self.calls.load_count += 1
        return self.with_rules(schema) if schema else self

    def predict(self, texts, *, explain=False):
        return list(self.stream(texts, explain=explain))

    def stream(self, texts, *, explain=False):
        for item in texts:
            record = item if isinstance(item, Record) else Record(item)
            if record.text == self.calls.interrupt_at:
                raise KeyboardInterrupt
            self.calls.texts.append(record.text)
            prompt = ScoredPrompt(f"{record.text}是实体", None, record.text, -2.0)
            explanation = Explanation(-1.0, -2.0, 0.3, -3.0, (prompt,)) if explain else None
            predicted = [
                Entity(*match.span(), label, score=0.9, explanation=explanation)
                for pattern, label in self.script.items()
                if (match := re.search(pattern, record.text))
            ]
            entities = build_entities(record.text, None, predicted, self.rules, nested=self.nested)
            yield Record(record.text, entities, record.fields)
