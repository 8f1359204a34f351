"""Raw texts and tables, as people save them."""

import pytest
from sample_files import read_texts, write_file

import tpner
from tpner.errors import ConfigError, DataError
from tpner.formats import Reader

TEXTS = ["我家停电了", "查电费, 谢谢"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("我家停电了", encoding) for encoding in ("gbk", "utf-16", "utf-8", "utf-8-sig")),
        ("電錶過戶", "big5"),
        ("Zoë met José at the café", "cp1252"),
        ("a\u2028b\x85c\x00d\x1b[0m", "utf-8"),
    ],
)
def test_encodings(tmp_path, text, encoding):
    assert read_texts(write_file(tmp_path, "a.txt", text, encoding)) == [text]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8"])
@pytest.mark.parametrize(
    "filler", ["plain " * 99 + "\n", "我家停电了。" * 50], ids=["ascii", "long"]
)
def test_encoding_of_a_large_file(tmp_path, encoding, filler):
    text = filler * 2000 + "我家停电了"
    assert read_texts(write_file(tmp_path, "a.txt", text, encoding)) == text.split("\n")


def test_invalid_bytes_and_unknown_encodings_are_refused(tmp_path):
    path = write_file(tmp_path, "a.txt", "我家停电了，请问怎么办理复电手续\n" * 50)
    with pytest.raises(ConfigError, match="Unknown encoding"):
        read_texts(path, encoding="chinese-windows")
    path.write_bytes(path.read_bytes()[:100] + b"\xff" + path.read_bytes()[100:])
    with pytest.raises(DataError, match=r"a\.txt.*--encoding"):
        read_texts(path)


@pytest.mark.parametrize("signature", [b"\xd0\xcf\x11\xe0", b"%PDF-1.7", b"PK\x03\x04"])
def test_unsupported_file_types_are_refused(tmp_path, signature):
    (tmp_path / "a").write_bytes(signature + bytes(50))
    with pytest.raises(DataError, match="Save it"):
        read_texts(tmp_path / "a")


@pytest.mark.parametrize(
    "text",
    [
        *("E-mail 改了", "问题,怎么交电费", "[INFO|main] 停电", "{大哭}", "一\n\n二", "是/否 a/b"),
        "你好,问题,电表坏了\n我要查电费\n好的,谢谢",
        "I have a question, text me\nno power, since monday\nthanks, bye",
        "check my bill\nreport an outage\nmove house today",
    ],
)
def test_plain_text_is_not_taken_for_another_format(tmp_path, text):
    assert read_texts(write_file(tmp_path, "a.txt", text + "\n\n")) == text.split("\n")


def test_text_that_may_be_a_table_needs_an_option(tmp_path):
    lines = ["你好,问题,电表坏了", "好的,谢谢,再见", "喂,在吗,停电了"]
    path = write_file(tmp_path, "a.txt", "\n".join(lines))
    with pytest.raises(DataError, match="--format text or --format csv"):
        read_texts(path)
    assert read_texts(path, format="text") == lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '\ufefftext\n我家停电了\n"查电费, 谢谢"\n'),
        ("a.csv", "text\n我家停电了\n查电费, 谢谢\n"),
        ("a.csv", '我家停电了\n"查电费, 谢谢"\n'),
        ("a.CSV", "ID;Text \r\n1;我家停电了\r\n;\r\n\r\n2;查电费, 谢谢\r\n"),
        ("a.csv", 'id, text\n1, 我家停电了\n2, "查电费, 谢谢"\n'),
        ("a.csv", "sep=|\nid|text|\n1|我家停电了|\n2|查电费, 谢谢|\n"),
        ("a.csv", '一月工单\n导出人,张三\n\n编号,内容,金额\n1,我家停电了,2\n2,"查电费, 谢谢"\n'),
        ("a.csv", '导出人,张三\n编号,内容\n1,我家停电了\n2,"查电费, 谢谢"\n'),
        ("a.csv", '工单号,类别,客户原话\nA1,咨询,我家停电了\nA3,问题,"查电费, 谢谢"\n'),
        ("a.csv", ',血型,内容\n0,O,我家停电了\n1,B,"查电费, 谢谢"\n'),
        ("a.csv", '编号,客户,,内容\n,姓名,电话,\n1,甲,2,我家停电了\n2,乙,3,"查电费, 谢谢"\n'),
        ("a.csv", '内容,2023,Q1\n我家停电了,1,2\n"查电费, 谢谢",3,4\n'),
        ("a.tsv", 'note\ttext\n"急\t我家停电了\n\t查电费, 谢谢\n'),
        ("a.txt", "编号\t工单内容\n1\t我家停电了\n2\t查电费, 谢谢\n"),
        ("a.txt", '编号,内容\n1,我家停电了\n2,"查电费, 谢谢"\n'),
        ("a.jsonl", [{"Content": text, "box": [[1, 2]]} for text in TEXTS]),
        ("a.json", '["我家停电了", "查电费, 谢谢"]'),
        ("a.json", '{"total": 2, "data": [{"text": "我家停电了"}, {"text": "查电费, 谢谢"}]}'),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    path = write_file(tmp_path, name, content)
    assert read_texts(path) == [record.text for record in Reader().read(path, "partial")] == TEXTS


@pytest.mark.parametrize("ids", [("A1", "A2", "A3", "A4"), ("甲", "乙", "丙", "丁")])
def test_data_row_is_never_the_header(tmp_path, ids):
    rows = map(",".join, zip(ids, ["咨询", "投诉", "问题", "咨询"], "一二三四", strict=True))
    path = write_file(tmp_path, "a.csv", "\n".join(["工单号,类别,原话", *rows]))
    for options in {}, {"text_column": "话"}:
        with pytest.raises(DataError, match=r"--text-column.*'工单号', '类别', '原话'"):
            read_texts(path, **options)
    records = tpner.read(path, labelled=False, text_column="原话")
    assert [record.text for record in records] == list("一二三四")
    assert records[2].fields == {"工单号": ids[2], "类别": "问题", "原话": "三"}


def test_header_row_option(tmp_path):
    path = write_file(tmp_path, "a.csv", "导出人,张三\n类别,内容\n咨询,查电费\n")
    with pytest.raises(DataError, match="--header-row"):
        read_texts(path)
    assert read_texts(path, header_row=2) == ["查电费"]
    assert read_texts(path, header_row=0, text_column="column 2") == ["张三", "内容", "查电费"]


@pytest.mark.parametrize("row", ['2,"查电费\n3,好的', "2,查电费,谢谢"])
def test_malformed_row_is_refused(tmp_path, row):
    with pytest.raises(DataError, match=r"line 3.*quotes"):
        read_texts(write_file(tmp_path, "a.csv", f"id,text\n1,好的\n{row}\n"))


def test_fields_with_reserved_names_pass_through(tmp_path):
    path = write_file(tmp_path, "a.csv", "原话,text,entities,n,n\n查电费,a,b,c,d\n")
    (record,) = tpner.read(path, labelled=False, text_column="原话")
    assert record.fields == {
        "原话": "查电费",
        "input_text": "a",
        "input_entities": "b",
        "n": "c",
        "n_": "d",
    }


def test_text_over_the_limit_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"line 2.*limit is 1,000,000"):
        read_texts(write_file(tmp_path, "a.txt", "好\n" + "a" * 1_000_001))
