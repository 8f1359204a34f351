"""CPU time and peak memory of `tpner count` on generated predictions.

Usage: python experiments/benchmark_counts.py [ROWS] [SUFFIX]
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import tpner
from tpner import Entity, Record

BANKS = ["招商银行", "招行", "建设银行", "建行", "工商银行", "交通银行", "中信银行"]


def generate_records(row_count: int) -> Iterator[Record]:
    """A year of texts with two entities on average. Most amounts are distinct values."""
    generator = random.Random(0)
    for index in range(row_count):
        bank, amount = generator.choice(BANKS), str(generator.randrange(10**6))
        text = f"{bank}的年费扣了{amount}元，请尽快核实处理"
        mentions = [(bank, "银行"), ("年费", "费用"), (amount, "金额")]
        entities = tuple(
            Entity(start, start + len(mention), label, score=0.9, value=mention, negated=False)
            for mention, label in mentions
            if generator.random() < 2 / 3 and (start := text.index(mention)) >= 0
        )
        moment = datetime(2026, 1, 1) + timedelta(days=365 * index / row_count)
        yield Record(text, entities, {"日期": f"{moment:%Y/%m/%d %H:%M}", "内容": text})


if __name__ == "__main__":
    row_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"found.{sys.argv[2] if len(sys.argv) > 2 else 'jsonl'}")
        tpner.write(generate_records(row_count), path)
        command = [sys.executable, "-m", "tpner", "count", path, "--date", "日期"]
        process = subprocess.Popen([*command, "--output", path.with_name("report.html")])
        _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"status {status}: {row_count:,} rows, {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")
