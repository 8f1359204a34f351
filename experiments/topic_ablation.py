"""What the template and the topic words add to `tpner`.

    python experiments/topic_ablation.py TRAIN TEST --schema FILE --k 2 --k 10

With shuffled words, each type gets the mined words of the next.
"""

import argparse
from functools import partial

import tpner


def fit(records, dev, seed, *, schema, shuffled=False, method="tpner"):
    topics = None
    if shuffled:
        mined = tpner.mine_topics(records, top=3, seed=seed)
        words = list(mined.values())
        topics = dict(zip(mined, words[1:] + words[:1], strict=True))
    return tpner.train(records, method=method, schema=schema, topics=topics, seed=seed).predict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--schema")
    parser.add_argument("--k", type=int, action="append")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", default="topic-ablation")
    given = parser.parse_args()
    run = partial(fit, schema=given.schema)
    variants = {
        "mined": run,
        "shuffled": partial(run, shuffled=True),
        "absent": partial(run, method="tpner-no-topics"),
        "no template": partial(run, method="tpner-enumerator"),
    }
    data, test = tpner.read(given.train), tpner.read(given.test)
    results = tpner.fewshot(
        data, test=test, k=given.k, seeds=given.seeds, methods=[], own=variants, out=given.out
    )
    for row in results.rows:
        each = ", ".join(f"{100 * f1:.1f}" for f1 in row.f1.values)
        print(f"k = {row.k}, {row.name}: F1 {100 * row.f1.mean:.1f} ({each})")


if __name__ == "__main__":
    main()
