"""Values, dates, negation and speakers."""

from datetime import date, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import ScriptedModel

import tpner
from tpner.analysis.dates import parse_date, read_row_date
from tpner.analysis.folding import fold_mention
from tpner.analysis.speakers import TurnSplitter
from tpner.analysis.values import parse_money, parse_number, parse_phone
from tpner.errors import DataError
from tpner.pipeline import analyze_texts
from tpner.postprocessing import build_entities
from tpner.templates.rules import Rules

WEDNESDAY = date(2027, 1, 6)


def parse_cases(cases):
    """`a=1 b=` gives {"a": "1", "b": None}."""
    return {key: value or None for key, _, value in (c.partition("=") for c in cases.split())}


@pytest.mark.parametrize(
    ("parse", "cases"),
    [
        (fold_mention, "融Ｅ借=融e借 電錶=电表 APP=app"),
        (parse_money, "1.6w=16000 两千块=2000 69Ｋ=69000 ¥1,200.50=1200.5 一万二=12000 五毛=0.5"),
        (parse_money, "三块五=3.5 三块零五=3.05 壹仟贰佰元整=1200 一点五万=15000 1.13万元=11300"),
        (parse_money, "100多= 三四千= 七八块= 几百= $5= 5美元= 1,23= 元="),
        (parse_number, "十二期=12 3.50=3.5 两=2 12345678901234567890=12345678901234567890 三点="),
        (parse_phone, "+86-139-1234-5678=13912345678 幺三九一二三四五六七八=13912345678"),
        (parse_phone, "（010）12345678=01012345678 139****5678="),
        (parse_date, "二〇二六年十二月二十八号=2026-12-28 2026/1/5=2026-01-05 2026年12月=2026-12"),
        (parse_date, "昨天= 12月28日= 2026-02-30= 01/02/2027="),
    ],
)
def test_values(parse, cases):
    expected = parse_cases(cases)
    assert {mention: parse(mention) for mention in expected} == expected


def test_relative_dates():
    expected = parse_cases(
        "昨晚=2027-01-05 三天前=2027-01-03 上周=2026-W53 上周三下午三点=2026-12-30 上个月=2026-12 "
        "上个月15号=2026-12-15 去年12月=2026-12 12月28日=2026-12-28 yesterday=2027-01-05 "
        "前几天= 两三天前= 月底= 周三= 28号= 4月5日= 上个月32号="
    )
    assert {mention: parse_date(mention, WEDNESDAY) for mention in expected} == expected


@settings(max_examples=300, deadline=None)
@given(st.text("0129一二两十百万亿点零块毛分年月日周天前上.-/w ", min_size=1, max_size=9))
def test_parsers_never_raise(mention):
    values = [parse(mention) for parse in (parse_money, parse_number, parse_phone)]
    assert all(
        value is None or value.isascii() for value in [*values, parse_date(mention, WEDNESDAY)]
    )


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2026/12/28",
            "2026-12-28 09:30",
            "2026年12月28日",
            "２０２６．１２．２８",
            "28 Dec 2026",
        ),
        *("12/28/2026 9:30 AM", 46384, "46384.4", 20261228, datetime(2026, 12, 28, 23, 59)),
    ],
)
def test_row_dates(cell):
    assert read_row_date({"日期": cell}, "日期") == date(2026, 12, 28)


@pytest.mark.parametrize("cell", ["01/02/2027", "26/12/28", "12月28日", "昨天", "2026-12", 7])
def test_incomplete_or_ambiguous_row_dates_raise(cell):
    with pytest.raises(DataError, match=f"Cannot read '{cell}' in column '日期'"):
        read_row_date({"日期": cell}, "日期")


@pytest.mark.parametrize(
    ("text", "mention", "expected"),
    [
        ("也没降额", "降额", True),
        ("不是电表的问题", "电表", True),
        ("没电了", "电", False),
        ("没电了", "没电", False),
        ("不能登录", "登录", False),
        ("没收到发票", "发票", False),
        ("是不是降额了", "降额", False),
        ("没\n降额了", "降额", False),
        ("不 降额了", "降额", False),
    ],
)
def test_negation(text, mention, expected):
    (record,) = ScriptedModel({mention: "T"}).predict([text])
    assert record.entities[0].negated is expected


def test_negation_precision_and_recall():
    outcomes = [
        (entity.negated, entity.label == "negated")
        for record in tpner.read(Path(__file__).parents[1] / "experiments/data/negation.txt")
        for entity in build_entities(record.text, None, record.entities, Rules())
    ]
    true_positives = outcomes.count((True, True))
    assert outcomes.count((True, False)) <= true_positives / 9
    assert outcomes.count((False, True)) <= true_positives / 9


@pytest.mark.parametrize(
    "text",
    [
        "开场 坐席：请问客户要什么 客户：查电费",
        "开场\r\n[坐席]请问客户要什么\r\n【客户】：查电费",
        "开场坐席001:请问客户要什么客户(张三):查电费",
        "开场\n坐席 09:30:15\n请问客户要什么\n客户 2027-01-06 09:30:20：查电费",
    ],
)
def test_turns(text):
    turns = TurnSplitter(["客户", "坐席"]).split_turns(text)
    assert [(turn.speaker, text[turn.start : turn.end].strip()) for turn in turns] == [
        (None, "开场"),
        ("坐席", "请问客户要什么"),
        ("客户", "查电费"),
    ]


def test_a_time_after_a_name_is_no_marker():
    assert len(TurnSplitter(["客户"]).split_turns("客户9:30来电，客户10点到")) == 1


def test_entities_are_clipped_to_their_turn():
    model = ScriptedModel({"坐席": "PER", "房贷 客": "PRODUCT", "电费": "FEE"})
    (record,) = analyze_texts(["坐席：房贷 客户：电费"], model, speakers=["坐席", "客户"])
    assert [(e.text, e.value, e.speaker) for e in record.entities] == [
        ("房贷", "房贷", "坐席"),
        ("电费", "电费", "客户"),
    ]
