"""A small corpus, and a method that predicts the mentions of its training records."""

import json

from samples import build_record

from tpner.experiments.compare import fewshot
from tpner.records import Entity, Record


def create_corpus(numbers):
    fees = [build_record(f"第{n}次查电费{n % 7}号", (f"电费{n % 7}", "FEE")) for n in numbers]
    return fees + [
        build_record(f"第{n}个电表{n % 5}坏了", (f"电表{n % 5}", "DEV")) for n in numbers
    ]


TRAIN = create_corpus(range(30))
TEST = create_corpus(range(100, 110))


class MemorizingMethod:
    def __init__(self, stop_after=None):
        self.calls = []
        self.stop_after = stop_after

    def __call__(self, records, dev, seed):
        if len(self.calls) == self.stop_after:
            raise KeyboardInterrupt
        self.calls.append(records)
        known = {e.text: e.label for record in records for e in record.entities}

        def predict_text(text):
            hits = [(text.find(mention), len(mention), label) for mention, label in known.items()]
            return Record(text, tuple(Entity(at, at + n, x) for at, n, x in hits if at >= 0))

        return lambda texts: [predict_text(text) for text in texts]


def run_comparison(out, data=TRAIN, *, own=None, **options):
    options = {"test": TEST, "k": 2, "methods": [], **options}
    return fewshot(
        data, own={"memory": MemorizingMethod()} if own is None else own, out=out, **options
    )


def read_cells(out, row):
    paths = [out / cell["folder"] / "cell.json" for cell in row.cells]
    return [json.loads(path.read_text(encoding="utf-8")) for path in paths]


def write_records(path, records):
    lines = (json.dumps(record.to_dict()) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")
    return path
