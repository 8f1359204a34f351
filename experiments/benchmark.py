"""tpner's speed and memory beside two BERT taggers, through Python and the command line.

    python experiments/benchmark.py --model tpner MODEL --model student STUDENT \\
        --texts queries QUERIES --texts sentences SENTENCES --texts documents DOCUMENTS

Each system runs in processes of its own, one at a time. Use trained models, since the decoder's
work depends on what is found, and texts that they have not seen. Linux only.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import benchmark_peers
import numpy as np

SINGLE_CHARACTERS = 2000
"""Texts are timed one by one until they add up to this."""


def load_predictor(system, directory):
    if system in benchmark_peers.PEERS:
        return benchmark_peers.PEERS[system](Path(directory))
    import tpner

    return tpner.load(directory, device="cpu").predict


def measure_seconds(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def time_python_calls(system, directory, *files):
    """Runs in a child process, and prints a result for each file of texts."""
    predict = load_predictor(system, directory)
    predict([f"第{number}句用来预热的话" * 4 for number in range(32)])
    for file in files:
        texts = Path(file).read_text(encoding="utf-8").splitlines()
        speed = len(texts) / measure_seconds(predict, texts)
        few = np.searchsorted(np.cumsum([len(text) for text in texts]), SINGLE_CHARACTERS) + 1
        each = [1000 * measure_seconds(predict, [text]) for text in texts[:few]]
        print(json.dumps([speed, *np.percentile(each, [50, 99])]))


def run_process(command, stdin=b""):
    """Its wall seconds, peak memory in MB, and output."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as log:
        given.write(stdin)
        given.seek(0)
        start_time = time.perf_counter()
        child = subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=log)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
        return time.perf_counter() - start_time, usage.ru_maxrss / 1024, output


def run_round(system, directory, files):
    """Figures by (table, column)."""
    figures = {}
    output = run_process([sys.executable, __file__, "--child", system, directory, *files.values()])[
        2
    ]
    command = [sys.executable, "-m", "tpner", "predict", "--device", "cpu", "--model", directory]
    if system in benchmark_peers.PEERS:
        command = [sys.executable, benchmark_peers.__file__, system, directory]
    for (name, file), line in zip(files.items(), output.splitlines(), strict=True):
        columns = ["Python, texts/s", "One text: p50, ms", "p99, ms"]
        figures |= {(name, c): v for c, v in zip(columns, json.loads(line), strict=True)}
        texts = file.read_bytes()
        wall, memory, results = run_process(command, texts)
        assert results.count(b"\n") == texts.count(b"\n")
        figures[name, "Command, texts/s"] = texts.count(b"\n") / wall
        figures[name, "Peak MB"] = memory
    wall, memory, _ = run_process(command, "复电手续如何申请?\n".encode())
    return figures | {("one query, cold", "Seconds"): wall, ("one query, cold", "Peak MB"): memory}


def time_training(data, directory):
    for method in "tpner", "bert":
        command = [sys.executable, "-m", "tpner", "train", data, "--method", method]
        wall, memory, _ = run_process([*command, "--device", "cpu", "--out", directory / method])
        print(f"Training {method}: {wall:.0f} s, {memory:.0f} MB", flush=True)


def print_tables(rounds):
    first = next(iter(rounds.values()))[0]
    for table in dict.fromkeys(table for table, _ in first):
        columns = [column for name, column in first if name == table]
        print(f"\n| {table} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for system, each in rounds.items():
            cells = [
                format_spread([figures[table, column] for figures in each]) for column in columns
            ]
            print(f"| {system} | {' | '.join(cells)} |")


def format_spread(values):
    middle = statistics.median(values)
    shown = f"{middle:.0f}" if middle >= 100 else f"{middle:.3g}"
    return shown if len(values) == 1 else f"{shown} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", nargs=2, action="append", default=[], metavar=("NAME", "DIRECTORY")
    )
    parser.add_argument("--texts", nargs=2, action="append", default=[], metavar=("NAME", "FILE"))
    parser.add_argument("--train", metavar="DATA", help="Also time training on this labelled file.")
    parser.add_argument("--backbone", default="google-bert/bert-base-chinese", help="The peers'.")
    parser.add_argument("--peers", nargs="+", default=list(benchmark_peers.PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        return time_python_calls(*given.child)

    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        # In a child, since a process's peak memory starts from its parent's.
        run_process(
            [sys.executable, benchmark_peers.__file__, "prepare", directory, given.backbone]
        )
        files = {}
        for number, (name, file) in enumerate(given.texts):
            lines = Path(file).read_text(encoding="utf-8").splitlines()
            texts = list(dict.fromkeys(filter(str.strip, lines)))
            title = f"{len(texts)} {name} of {statistics.mean(map(len, texts)):.0f} characters"
            files[title] = directory / f"{number}.txt"
            files[title].write_text("\n".join(texts) + "\n", encoding="utf-8")
        systems = dict.fromkeys(given.peers, directory) | dict(given.model)
        rounds = {system: [] for system in systems}
        for _ in range(given.rounds):
            for system, path in systems.items():
                rounds[system].append(run_round(system, path, files))
                print(system, rounds[system][-1], file=sys.stderr, flush=True)
        print_tables(rounds)
        if given.train:
            time_training(given.train, directory)
    return None


if __name__ == "__main__":
    main()
