"""A simulated user of `tpner label`, who corrects each text from gold labels.

    python experiments/simulate_labelling.py TRAIN --schema FILE [--test FILE] [--fine-tune]

An edit adds, removes, retypes or resizes one entity. Labelling from nothing takes one edit for
each gold entity. With --test, the last model of each run is scored: fine-tuned with --fine-tune,
and otherwise with the accepted texts as examples.
"""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path

import tpner
from tpner.evaluation.mistakes import find_mistakes
from tpner.labelling.fine_tuning import FineTuner
from tpner.labelling.learner import Learner
from tpner.labelling.schemas import Annotation, UpdateRequest
from tpner.labelling.session import Session
from tpner.labelling.store import LabelStore
from tpner.records import Entity, Record
from tpner.suggestion import deduplicate_records
from tpner.templates.schema import read_schema


def count_edits(suggested, gold):
    """An entity with both a wrong boundary and a wrong type takes two edits."""
    return sum(
        1 + (mistake.kind == "wrong boundary" and mistake.gold.label != mistake.predicted.label)
        for mistake in find_mistakes([suggested], [gold])
    )


def correct_texts(session, gold_by_text, text_count):
    """Yield each text's suggestions and gold labels, after accepting it."""
    for _ in range(text_count):
        session.wait_until_idle()
        task = session.get_next_task("simulation")
        gold = gold_by_text[task.text]
        annotation = Annotation(
            state="accepted",
            spans=tuple(entity.key for entity in gold.entities),
            annotated_labels=tuple(task.labels),
        )
        update = UpdateRequest(
            previous=task.stored, annotation=annotation, suggestions=tuple(task.spans)
        )
        session.update_text(task.id, update)
        yield Record(task.text, tuple(Entity(*span) for span in task.spans)), gold


def simulate_session(arguments, model, schema, gold_by_text, *, is_random, seed):
    fine_tuner = FineTuner(seed=seed) if arguments.fine_tune else None
    with tempfile.TemporaryDirectory() as directory:
        store = LabelStore(Path(directory, "labels.jsonl"), list(schema.types))
        learner = Learner(model, fine_tuner, Path(directory, "model"))
        pool = map(Record, gold_by_text)
        session = Session(pool, store, learner, schema, is_random=is_random, seed=seed)
        with closing(session):
            pairs = list(correct_texts(session, gold_by_text, arguments.count))
            result = {
                "edits": sum(count_edits(*pair) for pair in pairs),
                "entities": sum(len(gold.entities) for _, gold in pairs),
                "characters": sum(len(gold.text) for _, gold in pairs),
                "estimated_f1": round(session.get_status().estimate.f1, 3),
            }
            if arguments.test:
                if fine_tuner:
                    session.save_model()
                    session.wait_until_idle()
                scores = tpner.evaluate(learner.get_model(), tpner.read(arguments.test))
                result["test_f1"] = round(scores.overall.f1, 3)
            if arguments.keep:
                order = "random" if is_random else "ranked"
                tpner.write(store.records.values(), arguments.keep / f"{order}-{seed}.jsonl")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("--schema", required=True)
    parser.add_argument("--test")
    parser.add_argument("--fine-tune", action="store_true")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--orders", nargs="+", choices=["ranked", "random"], default=["ranked"])
    parser.add_argument("--keep", type=Path, help="Directory for each run's accepted texts.")
    arguments = parser.parse_args()
    gold_by_text = {r.text: r for r in deduplicate_records(tpner.read(arguments.train))}
    schema = read_schema(arguments.schema)
    model = tpner.from_types(schema)
    for seed in arguments.seeds:
        for order in arguments.orders:
            result = simulate_session(
                arguments, model, schema, gold_by_text, is_random=order == "random", seed=seed
            )
            ratio = round(result["edits"] / result["entities"], 3)
            print(json.dumps({"seed": seed, "order": order, "ratio": ratio, **result}), flush=True)


if __name__ == "__main__":
    main()
