"""Precision and recall of negation on `data/negation.txt`, which is model-labelled."""

from pathlib import Path

import tpner
from tpner.postprocessing import build_entities
from tpner.templates.rules import Rules

true_positives = predicted_count = gold_count = mention_count = 0
for record in tpner.read(Path(__file__).parent / "data" / "negation.txt"):
    for entity in build_entities(record.text, None, record.entities, Rules()):
        expected = entity.label == "negated"
        true_positives += bool(entity.negated and expected)
        predicted_count += bool(entity.negated)
        gold_count += expected
        mention_count += 1
        if entity.negated != expected:
            print("missed" if expected else "spurious", entity.text, record.text, sep="\t")
print(f"mentions {mention_count}")
print(f"precision {true_positives}/{predicted_count}, recall {true_positives}/{gold_count}")
