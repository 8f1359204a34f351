"""The data side of a comparison: for each k, seed and fold, what to train and test on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tpner.errors import DataError
from tpner.experiments.digest import compute_digest, digest_records
from tpner.experiments.recipe import Recipe, Shots
from tpner.experiments.sampling import collect_labels, count_sample, draw_rounds
from tpner.records import Record
from tpner.splitting import split_records
from tpner.text.tokens import compute_fingerprint

_DEFAULT_FOLD_COUNT = 5
"""With no test file and no folds, one of this many folds is held out."""

Pool = Mapping[int, Record]
"""Records that samples are drawn from, by row number in their file, from 1."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The training and test data of one cell, which every method shares."""

    k: Shots
    seed: int
    fold: int | None
    rows: list[int]
    train: list[Record]
    test: list[Record]
    dev: list[Record]
    unlabelled: list[str]
    labels: set[str]
    """Of the pool and the test texts, so that a type which the sample lacks is counted as 0."""
    type_names: list[str]
    """At k = 0, the pool's labels, which replace the sample. Otherwise empty."""

    @cached_property
    def key(self) -> str:
        digests = map(digest_records, [self.train, self.test, self.dev])
        return compute_digest(self.seed, self.rows, self.unlabelled, *digests, *self.type_names)

    @cached_property
    def counts(self) -> dict[str, dict[str, int]]:
        return count_sample(self.train, self.labels)

    @cached_property
    def shared_texts(self) -> dict[str, int]:
        """How many test texts a method has also been given in another role."""
        roles = {"train": _get_texts(self.train), "dev": _get_texts(self.dev)}
        roles["unlabelled"] = self.unlabelled
        return {role: _count_shared(self.test, texts) for role, texts in roles.items()}


@dataclass(frozen=True, kw_only=True)
class Study:
    """A comparison's data. Samples are either drawn from `data` or ready-made, one a seed."""

    data: list[Record]
    samples: list[list[Record]]
    test: list[Record] | None
    """Without it, the recipe's folds are tested on, or else a part of `data` that is held out."""
    dev: list[Record]
    unlabelled: list[str]
    recipe: Recipe

    def __post_init__(self) -> None:
        for number, records in enumerate(self.samples or [self.data], start=1):
            if not collect_labels(*records):
                subject = f"Sample {number}" if self.samples else "The training data"
                raise DataError(f"{subject} has no entities. Give labelled texts.")
        for pool, test in self._splits:
            if not collect_labels(*test) or not (self.samples or collect_labels(*pool.values())):
                raise DataError(
                    "The test texts, or the training texts beside them, have no entities. "
                    "Give a labelled --test file, more data, or fewer folds."
                )
            if _count_shared(test, _get_texts(self.dev)) == len(test):
                raise DataError(
                    "Every test text is also a dev text, so the test set would select the epoch. "
                    "Give other texts to --dev, or leave it out."
                )

    @property
    def training_records(self) -> list[Record]:
        return self.data or [record for sample in self.samples for record in sample]

    @cached_property
    def test_key(self) -> str:
        """Scores are comparable only where this is equal."""
        tests = [digest_records(test) for _, test in self._splits]
        return compute_digest(tests, digest_records(self.dev), self.unlabelled)

    @cached_property
    def pool_key(self) -> str | None:
        return None if self.samples else digest_records(self.data)

    @cached_property
    def trials(self) -> list[Trial]:
        """Seed by seed, so that a stopped run has results for every method and k."""
        return [trial for seed in range(self.recipe.seeds) for trial in self._generate_trials(seed)]

    def generate_notes(self) -> Iterator[str]:
        """Yield the caveats that apply to all scores."""
        tests = [record for _, test in self._splits for record in test]
        given = {"dev texts": _get_texts(self.dev), "unlabelled texts": self.unlabelled}
        if self.recipe.folds:
            yield f"{self.recipe.folds}-fold cross-validation, with duplicates kept together."
        elif self.test is None:
            yield (
                f"No test file: {len(tests)} of the {len(self.data)} texts were held out at "
                "random, with duplicates kept together."
            )
        else:
            given["training texts"] = _get_texts(self.training_records)
        if self.dev:
            entities = sum(len(record.entities) for record in self.dev)
            yield f"Besides its sample, a method had {len(self.dev)} dev texts ({entities} labels)."
        for role, texts in given.items():
            if shared := _count_shared(tests, texts):
                yield f"{shared} of the {len(tests)} test texts are also among the {role}."

    @cached_property
    def _splits(self) -> list[tuple[Pool, list[Record]]]:
        """The pool and the test texts of each fold."""
        pool = dict(enumerate(self.data, start=1))
        if self.test is not None:
            return [(pool, self.test)]
        folds = islice(
            _split_folds(pool, self.recipe.folds or _DEFAULT_FOLD_COUNT), self.recipe.folds or 1
        )
        return [
            (
                {row: pool[row] for row in pool if row not in held_out},
                [pool[row] for row in sorted(held_out)],
            )
            for held_out in folds
        ]

    def _generate_trials(self, seed: int) -> Iterator[Trial]:
        largest = max((k for k in self.recipe.k if k != "all"), default=0)
        for fold, (pool, test) in enumerate(self._splits, start=1):
            if self.samples:
                pool = dict(enumerate(self.samples[seed], start=1))
            rounds = draw_rounds(pool, seed, limit=largest)
            for k in self.recipe.k:
                if self.samples or k == "all":
                    rows = list(pool)
                else:
                    rows = sorted(row for drawn in rounds[:k] for row in drawn)
                yield Trial(
                    k=k,
                    seed=seed,
                    fold=fold if self.recipe.folds else None,
                    rows=rows,
                    train=[pool[row] for row in rows],
                    test=test,
                    dev=self.dev,
                    unlabelled=self.unlabelled,
                    labels=collect_labels(*pool.values(), *test),
                    type_names=sorted(collect_labels(*pool.values())) if k == 0 else [],
                )


def describe_shortfall(trial: Trial) -> list[str]:
    """Return a note on the types that have fewer than k texts, if there are any."""
    expected_count = 1 if trial.k == "all" else trial.k
    short = [
        f"{label} has {counts['texts']}" + ("" if trial.k == "all" else f" of {trial.k}")
        for label, counts in trial.counts.items()
        if counts["texts"] < expected_count
    ]
    location = f"k = {trial.k}" + (f", fold {trial.fold}" if trial.fold else "")
    return [f"Short of training texts at {location}: {', '.join(short)}."] if short else []


def _split_folds(pool: Pool, fold_count: int) -> Iterator[set[int]]:
    """Split off one fold after another. The seed is fixed, so all runs share their test texts."""
    rest = [replace(record, fields={"row": row}) for row, record in pool.items()]
    for remaining_count in range(fold_count, 1, -1):
        parts = split_records(rest, dev=0, test=1 / remaining_count, seed=0)
        yield {record.fields["row"] for record in parts["test"]}
        rest = parts["train"]
    yield {record.fields["row"] for record in rest}


def _get_texts(records: Sequence[Record]) -> list[str]:
    return [record.text for record in records]


def _count_shared(test: Sequence[Record], texts: Sequence[str]) -> int:
    seen = set(map(compute_fingerprint, texts))
    return sum(compute_fingerprint(record.text) in seen for record in test) if seen else 0
