"""`--mask personal`. A scripted model stands in for the shipped weights, except in one test."""

import json
from collections import Counter

import pytest
from scripted_model import ScriptedModel

import tpner
from tpner import Record
from tpner.masking.kinds import classify_name
from tpner.pipeline import analyze_texts


@pytest.fixture
def personal_model(monkeypatch):
    model = ScriptedModel(
        {"(?<=转告)周海涛": "姓名", "阳光花园": "地址", "北京|杭州": "地址", "客户": "姓名"}
    )
    monkeypatch.setattr("tpner.masking.personal.load_personal_model", lambda *_: model)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("打13912345678或139 1234 5679", "打[电话]或[电话]"),
        ("１３９－１２３４－５６７８，+86 13912345678", "[电话]，[电话]"),
        ("幺三九，一二三四，五六七八对", "[电话]对"),
        ("(010)62345678和0571-88886666", "[电话]和[电话]"),
        ("13912345678 13812345678", "[电话] [电话]"),
        ("2026-12-28 09:30 13912345678", "2026-12-28 09:30 [电话]"),
        ("是11010519491231002X吗", "是[身份证号]吗"),
        ("校验位错的110105194912310021", "校验位错的[身份证号]"),
        ("转到4111 1111 1111 1111上", "转到[银行卡号]上"),
        ("发到Li.Na_1@example.com.cn吧", "发到[邮箱]吧"),
        ("浙A·D12345被扣费", "[车牌号]被扣费"),
        ("户号：330012欠费，微信wxid_ab12", "户号：[账号]欠费，微信[账号]"),
        ("会员号330012积分没到", "会员号[账号]积分没到"),
        ("13912345678一直没人接", "[电话]一直没人接"),
        ("陈先生说王师傅没来", "[姓名]说[姓名]没来"),
        ("请转告周海涛，周海涛的卡到了", "请转告[姓名]，[姓名]的卡到了"),
        ("寄到杭州滨江阳光花园B座1201吧", "寄到[地址]吧"),
        ("我住阳光花园12栋3单元601，停电了", "我住[地址]，停电了"),
    ],
)
def test_kinds(personal_model, text, expected):
    assert analyze_texts([text], mask=["personal"])[0].text == expected


@pytest.mark.parametrize(
    "text",
    [
        "客户2026年12月28日打95598，电费1234567.89元",
        "订单号202701050012345678，额度2000000",
        "2025-2026年的账户50000元",
        "北京的卡在地铁2号线不能用",
        "谢谢师傅，请向经理反映，余额总是不对",
    ],
)
def test_the_request_stays_readable(personal_model, text):
    assert analyze_texts([text], mask=["personal"])[0].text == text


def test_columns_are_masked_whole_and_their_values_leave_the_text(personal_model):
    names = "工单号", "客户姓名", "来电号码", "坐席", "备注", "金额"
    rows = [
        ("1000000001", "艾尼瓦尔", 88123, "孙丽", "无", 12345678, "艾尼瓦尔说88123打不通"),
        ("1000000002", "无", "", "已转二线", "电话13912345678", 5, "孙丽说无法办理"),
    ]
    records = [Record(row[-1], fields=dict(zip(names, row, strict=False))) for row in rows]
    summary = {}
    results = analyze_texts(records, mask=["personal"], summary=summary)
    assert [(*record.fields.values(), record.text) for record in results] == [
        ("1000000001", "[姓名]", "[电话]", "[姓名]", "无", 12345678, "[姓名]说[电话]打不通"),
        ("1000000002", "无", "", "已转二线", "电话[电话]", 5, "[姓名]说无法办理"),
    ]
    assert summary["text"] == Counter({"姓名": 2, "电话": 1})


def test_a_name_that_is_an_ordinary_word_is_masked_only_in_its_row(personal_model):
    records = [Record("高峰来电", fields={"姓名": "高峰"}), *[Record("用电高峰跳闸")] * 20]
    texts = {record.text for record in analyze_texts(records, mask=["personal"])}
    assert texts == {"[姓名]来电", "用电高峰跳闸"}


def test_column_names():
    personal = "客户姓名 來電號碼 联系电话(必填) 手机号2 customerName e_mail 证件号码 用电地址 户号"
    others = "工单号 产品名称 product_name 电话时长 手机型号 是否本人 地址类型 账户余额 hotel"
    assert [name for name in personal.split() if not classify_name(name)] == []
    assert [name for name in others.split() if classify_name(name)] == []


def test_the_command_needs_no_model_or_schema(cli, tmp_path, shipped_weights):
    fields = {"工单号": "1", "客户姓名": "周海涛", "内部备注": "机密", "内容": "周海涛13912345678"}
    tpner.write([Record(fields["内容"], fields=fields)], tmp_path / "tickets.xlsx")
    arguments = ["--mask", "personal", "--keep-columns", "工单号"]
    status, output, errors = cli(
        "predict", "--input", tmp_path / "tickets.xlsx", "--to", "jsonl", *arguments
    )
    assert status == 0 and "Masked in '内容'" in errors
    assert list(json.loads(output)) == ["工单号", "内容", "text", "entities"]
    assert not any(leak in output for leak in ("周海涛", "1391", "机密"))
