"""Measure the CPU time of writing and reading each file format.

    python experiments/benchmark_formats.py [--rows 100000] [--repeats 3]

Texts are the bundled power set's, repeated with a serial number. Each time is the minimum over the
repeats. Reading is timed with labels, as `train` reads, and without, as `predict` does.
"""

import argparse
import gc
import logging
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import tpner
from tpner.bundled import power_set
from tpner.formats.writer import FORMATS
from tpner.records import Record


def create_records(row_count: int) -> list[Record]:
    return [
        Record(f"{record.text}{index}", record.entities, {"id": f"{index:08}"})
        for index, record in enumerate(islice(cycle(power_set("train")), row_count))
    ]


def write_parquet(records: list[Record], path: Path) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([r.to_dict() for r in records]), path)


def write_brat(records: list[Record], directory: Path) -> None:
    directory.mkdir()
    for index, record in enumerate(records):
        lines = (f"T{e.start}\t{e.label} {e.start} {e.end}\t{e.text}\n" for e in record.entities)
        (directory / f"{index}.txt").write_text(record.text, encoding="utf-8")
        (directory / f"{index}.ann").write_text("".join(lines), encoding="utf-8")


def write_peoples_daily(records: list[Record], path: Path) -> None:
    def tag_words(text: str) -> str:
        text = "".join(text.split())
        return "  ".join(f"{text[i : i + 2]}/{'n' if i else 'ns'}" for i in range(0, len(text), 2))

    path.write_text("".join(tag_words(record.text) + "\n" for record in records), encoding="utf-8")


READ_ONLY = {"parquet": write_parquet, "peoples-daily": write_peoples_daily, "brat": write_brat}


def measure_seconds(action: Callable[[], object], repeat_count: int) -> str:
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        action()
        durations.append(time.process_time() - start)
    return f"{min(durations):.1f}"


def consume_file(path: Path, *, labelled: bool) -> None:
    deque(tpner.stream(path, labelled=labelled), maxlen=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--formats", nargs="+", default=[*FORMATS, *READ_ONLY])
    arguments = parser.parse_args()
    logging.disable()
    records = create_records(arguments.rows)
    gc.freeze()  # Otherwise each collection would traverse `records`.
    print(f"| Format, {arguments.rows:,} rows | Write | Read with labels | Read texts |")
    print("|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for name in arguments.formats:
            path, cells = Path(directory, f"data.{name}"), [name, ""]
            if name in READ_ONLY:
                READ_ONLY[name](records, path)
            else:
                write = partial(tpner.write, records, path, format=name, overwrite=True)
                cells[1] = measure_seconds(write, arguments.repeats)
            for labelled in True, False:
                read = partial(consume_file, path, labelled=labelled)
                cells.append(measure_seconds(read, arguments.repeats))
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
