"""Recall of `--mask personal` for each kind, and how much other text it removes.

A mention counts as masked only if none of its characters remains. Each text is searched alone.
The texts in `data/` are model-written and model-labelled; numbers are generated.

Usage: python experiments/measure_masking.py [dev|test] [--threshold T] [--patterns-only] [--errors]
"""

import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase, digits
from typing import Annotated, Literal

import typer
from stdnum import luhn
from stdnum.iso7064 import mod_11_2

import tpner
from tpner import Entity, Record
from tpner.masking.patterns import find_personal_spans
from tpner.pipeline import create_detector
from tpner.text.spans import Span

DATA_DIRECTORY = Path(__file__).parent / "data"
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SPOKEN = str.maketrans(digits, "零幺二三四五六七八九")
REPEATS = 40


def generate_mention(kind: str, generator: random.Random) -> str:
    def draw(count: int, alphabet: str = digits) -> str:
        return "".join(generator.choices(alphabet, k=count))

    choose = generator.choice
    if kind == "邮箱":
        user = draw(5, ascii_lowercase) + choose(["", ".", "_"]) + draw(3)
        return f"{user}@{choose(['qq.com', '163.com', 'mail.example.com.cn'])}"
    if kind == "车牌号":
        prefix = draw(1, "京沪粤浙川豫") + draw(1, "ABCE") + choose(["", " ", "·"])
        return prefix + draw(choose([2, 3]), digits + "DFKM") + draw(3)
    if kind == "身份证号":
        birth = f"{generator.randint(1940, 2010)}{generator.randint(1, 12):02}{draw(1, '012')}7"
        body = choose(["110105", "330106", "440305", "513021"]) + birth + draw(3)
        groups = [body[:6], body[6:14], body[14:] + mod_11_2.calc_check_digit(body)]
    elif kind == "银行卡号":
        body = choose(["6222", "6217", "4392", "5187"]) + draw(choose([11, 14]))
        groups = re.findall(".{1,4}", body + luhn.calc_check_digit(body))
    elif kind == "电话":
        mobile = [f"1{draw(1, '3456789')}{draw(1)}", draw(4), draw(4)]
        landline = [choose(["010", "021", "0571", "0755"]), draw(1, "25678") + draw(7)]
        groups = choose([mobile, mobile, ["+86", *mobile], landline, landline[1:]])
    else:
        groups = [choose(["", "", "A", "KD"]) + draw(generator.randint(6, 13))]
    mention = choose(["", "", " ", "-"]).join(groups)
    return mention.translate(choose([{}, {}, {}, FULL_WIDTH, SPOKEN if mention.isdigit() else {}]))


def generate_number_records(split: str, seed: int) -> Iterator[Record]:
    generator = random.Random(seed)
    templates = (DATA_DIRECTORY / f"personal-numbers-{split}.txt").read_text(encoding="utf-8")
    for template in templates.splitlines() * REPEATS:
        text, entities = "", []
        for index, part in enumerate(re.split("[{}]", template)):
            if index % 2:
                mention = generate_mention(part, generator)
                entities.append(Entity(len(text), len(text) + len(mention), part))
                part = mention
            text += part
        yield Record(text, tuple(entities))


def find_spans(texts: list[str], threshold: float | None, patterns_only: bool) -> list[list[Span]]:
    if patterns_only:
        return list(map(find_personal_spans, texts))
    detector = create_detector(None, ["personal"], personal_threshold=threshold)
    detections = detector.detect_records(map(Record, texts))
    return [spans.get(record.text, []) for record, spans in detections]


def measure_recall(
    split: Annotated[Literal["dev", "test"], typer.Argument(help="Tune only on dev.")] = "test",
    threshold: float | None = None,
    patterns_only: bool = False,
    errors: bool = False,
) -> None:
    written = tpner.read(DATA_DIRECTORY / f"personal-{split}.txt")
    records = [*written, *generate_number_records(split, seed=int(split == "test"))]
    found = find_spans([record.text for record in records], threshold, patterns_only)
    totals, hits = Counter(), Counter()
    other_count = spurious_count = 0
    for index, (gold, spans) in enumerate(zip(records, found, strict=True)):
        masked = {i for span in spans for i in range(span.start, span.end)}
        expected = {i for entity in gold.entities for i in range(entity.start, entity.end)}
        for entity in gold.entities:
            totals[entity.label] += 1
            hits[entity.label] += masked.issuperset(range(entity.start, entity.end))
        if index < len(written):
            other_count += len(gold.text) - len(expected)
            spurious_count += len(masked - expected)
        if errors and masked != expected:
            print(gold.text, "".join("*" if i in masked else c for i, c in enumerate(gold.text)))
    for kind, total in totals.items():
        print(f"{kind}\t{hits[kind]}/{total}\t{hits[kind] / total:.1%}")
    print(f"other characters masked\t{spurious_count}/{other_count}")


if __name__ == "__main__":
    typer.run(measure_recall)
