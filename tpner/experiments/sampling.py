"""The paper's few-shot protocol (section 3.6): k random training texts for each type."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tpner.experiments.digest import compute_digest
from tpner.records import Record
from tpner.splitting import count_types
from tpner.text.tokens import compute_fingerprint


def draw_rounds(records: Mapping[int, Record], seed: int, *, limit: int) -> list[list[int]]:
    """Return up to `limit` rounds of row numbers. The sample for k is the first k rounds.

    In a round, each type draws one text that mentions it and has not been drawn. Texts are
    shuffled by a hash, so an edit to one leaves the order of the others as it was.
    """
    fingerprints = {row: compute_fingerprint(record.text) for row, record in records.items()}
    rows_by_label = defaultdict(list)
    for row, record in records.items():
        for label in collect_labels(record):
            rows_by_label[label].append(row)
    queues = [
        iter(
            sorted(
                rows_by_label[label], key=lambda row: compute_digest(seed, label, fingerprints[row])
            )
        )
        for label in sorted(rows_by_label)
    ]
    drawn: set[str] = set()
    rounds: list[list[int]] = []
    while len(rounds) < limit:
        rows = []
        for queue in queues:
            for row in queue:
                if fingerprints[row] not in drawn:
                    drawn.add(fingerprints[row])
                    rows.append(row)
                    break
        if not rows:
            break
        rounds.append(rows)
    return rounds


def count_sample(records: Sequence[Record], labels: Iterable[str]) -> dict[str, dict[str, int]]:
    """Count texts and mentions by type. A text drawn for one type keeps its other entities."""
    texts = Counter(label for record in records for label in collect_labels(record))
    mentions = count_types(records)
    return {label: {"texts": texts[label], "mentions": mentions[label]} for label in sorted(labels)}


def collect_labels(*records: Record) -> set[str]:
    return {entity.label for record in records for entity in record.entities}
