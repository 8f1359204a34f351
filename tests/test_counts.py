"""`tpner count`: rows, dates, filters, proposals and reports."""

import json
import random
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from openpyxl import load_workbook
from scripted_model import ScriptedModel

import tpner
from tpner import Entity, Record
from tpner.counting.counter import count_entities
from tpner.counting.summary import Summary
from tpner.counting.variants import format_variants, propose_variants
from tpner.pipeline import analyze_texts

MODEL = ScriptedModel({"招行|招商银行": "银行", "降额": "问题", "房贷": "产品", "张三": "客户姓名"})
TICKETS = [
    ("2026/12/23", "电话", "客户：招行降额了"),
    ("2026-12-27 23:30", "网页", "客户：好的"),
    ("2026年12月28日", "电话", "坐席：房贷了解一下 客户：招行也没降额"),
    (datetime(2026, 12, 31, 9, 30), "电话", "客户：我是张三，招商银行"),
    (46389, "网页", "客户：招行"),
    (date(2027, 1, 3), "网页", "客户：谢谢"),
]


def build_record(day, *mentions, **fields):
    """A record whose text is the (mention, label) pairs, separated by commas."""
    text, entities = "", []
    for mention, label in mentions:
        entities.append(Entity(len(text), len(text) + len(mention), label))
        text += f"{mention}，"
    return Record(text or "无", tuple(entities), {"日期": day, **fields})


@pytest.fixture
def run_count(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, name="found.jsonl", records=None, **write_options):
        if records is None:
            rows = (Record(t, fields={"日期": d, "渠道": c, "内容": t}) for d, c, t in TICKETS)
            records = analyze_texts(rows, MODEL, speakers=["坐席", "客户"])
        tpner.write(records, name, overwrite=True, **write_options)
        status, output, errors = cli("count", name, *arguments)
        return status, [json.loads(line) for line in output.splitlines()], errors

    return run


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx"])
def test_weekly_rows(run_count, suffix):
    _, rows, errors = run_count("--date", "日期", "--types", "银行,问题", name=f"found.{suffix}")
    assert [list(row.values()) for row in rows] == [
        ["2026-12-21", "银行", "招行", 1, 1, 0.5, None, True],
        ["2026-12-21", "问题", "降额", 1, 1, 0.5, None, True],
        ["2026-12-28", "银行", "招行", 2, 2, 0.5, 0, False],
        ["2026-12-28", "银行", "招商银行", 1, 1, 0.25, 0.25, False],
    ]
    assert " ".join(rows[0]) == "period label value texts mentions share change partial"
    assert "Left out 1 negated" in errors


def test_filters_and_groups(run_count):
    assert "房贷" in {row["value"] for row in run_count()[1]}
    assert "房贷" not in {row["value"] for row in run_count("--speaker", "客户")[1]}
    assert run_count("--types", "问题", "--include-negated")[1][0]["texts"] == 2
    rows = run_count(
        "--date", "日期", "--per", "month", "--by", "渠道", "--types", "银行", "--top", 1
    )
    assert [(r["period"], r["渠道"], r["value"], r["share"]) for r in rows[1]] == [
        ("2026-12-01", "电话", "招行", 0.666667),
        ("2027-01-01", "网页", "招行", 0.5),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--date", "日子"], "Unknown column '日子'"),
        (["--by", "渠道名"], "Did you mean '渠道'"),
        (["--types", "银行名"], "Did you mean '银行'"),
        (["--speaker", "用户"], "坐席, 客户"),
        (["--per", "day"], "needs --date"),
        (["--output", "report.pdf"], ".html"),
        (["--output", "found.jsonl", "--overwrite"], "is the input"),
    ],
)
def test_invalid_options(run_count, arguments, message):
    status, rows, errors = run_count(*arguments)
    assert (status, rows) == (1, []) and message in errors


@pytest.mark.parametrize(
    ("cell", "message", "remedy"),
    [
        ("01/02/2027", "ambiguous", ["--date-format", "%d/%m/%Y"]),
        ("", "is empty", ["--skip-undated"]),
        ("31/02/2027", "Cannot read", None),
        ("9999-12-31", "placeholder", None),
    ],
)
def test_an_invalid_date_names_its_row(run_count, cell, message, remedy):
    records = [build_record(day, ("招行", "银行")) for day in ("28/01/2027", cell, "29/01/2027")]
    errors = run_count("--date", "日期", name="found.xlsx", records=records)[2]
    assert "found.xlsx, row 3" in errors and message in errors
    if remedy:
        assert run_count("--date", "日期", *remedy, records=records)[0] == 0


def test_per_entity_input_has_no_invented_share(run_count):
    _, rows, errors = run_count("--types", "银行", name="found.csv", per_entity=True)
    assert [(row["texts"], row["share"]) for row in rows] == [(3, None), (1, None)]
    assert "--per-entity" in errors


@pytest.mark.parametrize("per", ["day", "week", "month"])
def test_spilled_counts_agree_with_a_naive_count(monkeypatch, per):
    monkeypatch.setattr("tpner.counting.store._MAX_BUFFERED_KEYS", 7)
    generator = random.Random(0)
    records = [
        build_record(
            date(2026, 11, 20) + timedelta(days=generator.choice([*range(20), *range(45, 60)])),
            *((value, "T") for value in generator.choices("abcde", k=generator.randrange(4))),
            组=generator.choice("xy"),
        )
        for _ in range(300)
    ]

    def find_start(day):
        while not {"day": True, "week": day.weekday() == 0, "month": day.day == 1}[per]:
            day -= timedelta(days=1)
        return day

    def list_occurrences(start, group, value):
        cell = (
            r for r in records if (find_start(r.fields["日期"]), r.fields["组"]) == (start, group)
        )
        return [record.text.count(value) for record in cell]

    rows = list(count_entities(iter(records), date="日期", per=per, by="组"))
    assert sum(row.mentions for row in rows) == sum(len(record.entities) for record in records)
    for row in rows:
        start = date.fromisoformat(row.period)
        current = list_occurrences(start, row.group, row.value)
        previous = list_occurrences(find_start(start - timedelta(days=1)), row.group, row.value)
        assert (row.texts, row.mentions) == (sum(map(bool, current)), sum(current))
        assert row.share == pytest.approx(row.texts / len(current))
        change = row.share - sum(map(bool, previous)) / len(previous) if previous else None
        assert row.change == pytest.approx(change)


def test_proposed_variants_merge_when_pasted(run_count):
    names = "招商银行 招商银行 招行 招商 工行 中国工商银行 工商银行 中行 中国银行 中信银行 浙商银行"
    products = "融e借 融E借 融E借 白金卡 金卡 信用卡 信用卡分期 1.5 15"
    records = [build_record("", (name, "银行")) for name in names.split()]
    records += [build_record("", (name, "产品")) for name in products.split()]
    proposal = format_variants(propose_variants(count_entities(records)))
    assert tomllib.loads(proposal)["types"] == {
        "产品": {"values": {"融E借": ["融e借"]}},
        "银行": {"values": {"招商银行": ["招商", "招行"], "工商银行": ["中国工商银行", "工行"]}},
    }
    assert proposal in run_count(records=records)[2]
    Path("values.toml").write_text(proposal, encoding="utf-8")
    _, rows, errors = run_count("--schema", "values.toml", "--top", 1, records=records)
    assert [(row["value"], row["texts"]) for row in rows] == [("融E借", 3), ("招商银行", 4)]
    assert "variants" not in errors


def test_only_a_significant_rise_is_reported():
    text_counts = {"2026-12-21": (5, 20), "2026-12-28": (5, 20), "2027-01-10": (25, 23)}
    records = [
        build_record(day, *[("降额", "T")] * (index < rare), *[("年费", "T")] * (index < common))
        for day, (rare, common) in text_counts.items()
        for index in range(100)
    ]
    (rise,) = Summary(count_entities(records, date="日期")).rising
    assert rise[1:5] == ("降额", 25, 0.25, 0.05)


@pytest.mark.parametrize("name", ["report.html", "report.xlsx"])
def test_reports_hold_no_text_or_personal_data_unless_asked(run_count, name):
    mentions = ("张三", "客户姓名"), ("13912345678", "其他"), ("=<b>年费", "费用")
    records = [build_record(f"2027-01-{day:02}", *mentions) for day in range(1, 20)]

    def read_report(*arguments):
        run_count("--date", "日期", "--output", name, "--overwrite", *arguments, records=records)
        if name.endswith("html"):
            return Path(name).read_text(encoding="utf-8")
        cells = [cell for sheet in load_workbook(name) for row in sheet for cell in row]
        assert all(cell.data_type != "f" for cell in cells)
        assert any(cell.number_format == "0.0%" for cell in cells)
        return " ".join(str(cell.value) for cell in cells)

    report = read_report()
    assert "年费" in report and "占比" in report
    assert "张三" not in report and "13912345678" not in report
    assert name.endswith("xlsx") or not any(s in report for s in ("<b>", "<script", "://"))
    assert "Share" in read_report("--language", "en")
    assert "张三" in read_report("--types", "客户姓名")
    assert "13912345678" in read_report("--include-personal")
    assert "张三，139" in read_report("--examples", 1)


@pytest.mark.parametrize("name", ["report.html", "report.xlsx", "rows.csv", "rows.json"])
def test_texts_with_no_entity_give_an_empty_report(run_count, name):
    assert (
        run_count("--date", "日期", "--output", name, records=[build_record("2027-01-01")])[0] == 0
    )
    assert Path(name).exists()
