"""Column files, inline markup, brat and People's Daily."""

import pytest
from sample_files import list_mentions, list_spans, read_texts, write_file

import tpner
from tpner.errors import DataError
from tpner.formats import Reader


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("in O\nNew B-LOC\nYork I-LOC\n", ("in New York", [(3, 11, "LOC")])),
        ("in O\nNew York B-LOC\nnow O\n", ("in New York now", [(3, 11, "LOC")])),
        ("A B-X\nP I-X\n  O\n\u3000 O\n# O\n", ("AP \u3000#", [(0, 2, "X")])),
        ("表 B-X\n表 B-X\n表 U-X\n", ("表表表", [(0, 1, "X"), (1, 2, "X"), (2, 3, "X")])),
        ("用 O\nApple B-X\nPay L-X\n交 O\n", ("用Apple Pay交", [(1, 10, "X")])),
        ("1\t2024\tB-X\n2\t10\tO\n", ("2024 10", [(0, 4, "X")])),
        ("10 B-X\n21 I-X\n0 O\n元0 O\n", ("12 元", [(0, 2, "X")])),
        ("A1 B-X\nB2 O\n", ("A1 B2", [(0, 2, "X")])),
        ("#tag O\nflu B\nvirus I\n", ("#tag flu virus", [(5, 14, "ENTITY")])),
    ],
)
def test_tokens_form_the_text(tmp_path, content, expected):
    assert list_spans(tpner.read(write_file(tmp_path, "a.txt", content))) == [expected]


def test_several_tag_columns_need_an_option(tmp_path):
    path = write_file(tmp_path, "a.tsv", "1\t电表\tB-BIZ\tB-DEV\n2\t校验\tI-BIZ\tO\n")
    with pytest.raises(DataError, match=r"--tag-column 3.*--tag-column 3,4"):
        tpner.read(path)
    assert list_mentions(tpner.read(path, tag_column="4")) == ["电表/DEV"]
    assert list_mentions(tpner.read(path, tag_column="3,4")) == ["电表校验/BIZ", "电表/DEV"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("I-X I-X B-X O I-Y", ["ab/X", "c/X", "e/Y"]),
        ("I-X E-X I-X O I-Y", ["ab/X", "c/X", "e/Y"]),
        ("B-X I-X O I-X I-X", ["ab/X"]),
        ("B-X M-X M-X B-Y E-Y", ["de/Y"]),
    ],
)
def test_predicted_tags_are_strict_within_their_scheme(tmp_path, tags, expected):
    content = "".join(f"{token} {tag}\n" for token, tag in zip("abcde", tags.split(), strict=True))
    assert list_mentions(Reader().read(write_file(tmp_path, "a", content), "predicted")) == expected


def test_label_studio_conll_logs_a_warning(tmp_path, caplog):
    tpner.read(write_file(tmp_path, "a.txt", "我家电表坏了 -X- _ B-DEV\n"))
    assert "JSON export" in caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[[电表|DEV]校验|BIZ]", ("电表校验", [(0, 4, "BIZ"), (0, 2, "DEV")])),
        ("[图片]a|b [电表|DEV]", ("[图片]a|b 电表", [(8, 10, "DEV")])),
        ("[2024-01-01|DATE][表|7]", ("2024-01-01表", [(0, 10, "DATE"), (10, 11, "7")])),
        ("【是/否】换[表|DEV]", ("【是/否】换表", [(6, 7, "DEV")])),
        (r"C:\new \[a\|b\][表|DEV]", (r"C:\new [a|b]表", [(12, 13, "DEV")])),
    ],
)
def test_markup_nests_and_keeps_other_signs(tmp_path, line, expected):
    assert list_spans(tpner.read(write_file(tmp_path, "a.txt", line))) == [expected]


@pytest.mark.parametrize(
    "mark",
    [
        "[销户/B]",
        "[销户丨B]",
        "【销户：B】",
        "[销户 B]",
        "(销户|B)",
        "销户|B",
        "[销户](B)",
        "[销户/Z]",
    ],
)
@pytest.mark.parametrize(("name", "header"), [("a.txt", "好\n"), ("a.csv", "text\n")])
def test_mistyped_mark_is_refused(tmp_path, name, header, mark):
    path = write_file(tmp_path, name, f"{header}我要{mark}\n办[过户|B]\n")
    with pytest.raises(DataError, match=r"line 2.*mistyped mark"):
        tpner.read(path)


@pytest.mark.parametrize("marked", ["我要[销户/B]", "[销户|B]", "我要[销户]", "我要销"])
def test_markup_must_spell_its_text(tmp_path, marked):
    content = f"编号,原话,marked_text\n1,办过户,办[过户|B]\n2,我要销户,{marked}\n"
    with pytest.raises(DataError, match="line 3"):
        tpner.read(write_file(tmp_path, "a.csv", content))


@pytest.mark.parametrize(("label", "misspelt"), [("FEE", "ｆｅｅ"), ("业务需求", "业务需球")])
def test_misspelt_type_is_reported_with_the_nearest(tmp_path, caplog, label, misspelt):
    content = f"交[a|{label}]\n交[b|{label}][c|人名][d|人名][e|地名]\n交[f|{misspelt}]\n"
    tpner.read(write_file(tmp_path, "a.txt", content))
    (message,) = caplog.messages
    assert f"line 3: Is the type {misspelt!r} a misspelling of {label!r}?" in message


@pytest.mark.parametrize(
    "prefix", ["[2024-01-01|INFO] ", "[WARN|main]", "12:00 [db|ERROR] ", "[张三|09:30]"]
)
@pytest.mark.parametrize(("name", "header"), [("a.log", ""), ("a.csv", "text\n")])
def test_logs_are_not_markup(tmp_path, name, header, prefix):
    lines = [f"{prefix}第{number}号电表停电" for number in range(4)]
    path = write_file(tmp_path, name, header + "\n".join(lines))
    for labels in "ignored", "optional", "partial":
        assert list_spans(Reader().read(path, labels)) == [(line, []) for line in lines]


@pytest.mark.parametrize("line", ["[张三|客服] 您好", "[2024-01-01|auth] login failed"])
def test_prefix_that_may_be_markup_needs_an_option(tmp_path, line):
    path = write_file(tmp_path, "a.txt", f"{line}\n" * 3)
    with pytest.raises(DataError, match="--format inline or --format text"):
        read_texts(path)
    assert read_texts(path, format="text") == [line] * 3


def test_peoples_daily(tmp_path):
    line = (
        "19980101-01-001-001/m  [北京/ns  大学/n]nt  的/ud  王/nrf  小明/nrg  李/nrf  红/nrg  "
        "为{ wei4 }/p  周/nrf  邓/nrf  和/c  张/nr  三/nr  到/v  [河北/ns  省/n]ns  1/2/m  "
        "[不到/v  长城/ns]l\n"
    )
    (record,) = tpner.read(write_file(tmp_path, "a.txt", line))
    assert record.text == "北京大学的王小明李红为周邓和张三到河北省1/2不到长城"
    assert record.fields == {"id": "19980101-01-001-001"}
    assert " ".join(list_mentions([record])) == (
        "北京大学/nt 王小明/nr 李红/nr 周/nr 邓/nr 张三/nr 河北省/ns 长城/ns"
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_brat(tmp_path, newline):
    text_path = write_file(tmp_path, "a.txt", "查电\n费和水费".replace("\n", newline))
    content = "T1\tFEE 1 2;3 4\t电 费\nT2\tX 0 1;5 7\t查 水费\nR1\tAnd Arg1:T1 Arg2:T2\n"
    annotation_path = write_file(tmp_path, "a.ann", content.replace("\n", newline))
    write_file(tmp_path, "unlabelled.txt", "好的")
    for path in tmp_path, text_path, annotation_path:
        assert list_mentions(tpner.read(path)) == ["查/X", "电\n费/FEE", "水费/X"]


def test_brat_reports_every_invalid_document(tmp_path):
    documents = {
        "a": ("查电费", "T1\tX 0 1\t查\nT2\tFEE 0 2\t水费\n"),
        "b": ("智能\n电表坏了", "T1\tDEV 0 5\t智能\n电表\n"),
        "c": ("查电费、水费", "T1\tFEE 1 4\t电费;\n"),
    }
    for name, (text, annotations) in documents.items():
        write_file(tmp_path, f"{name}.txt", text)
        write_file(tmp_path, f"{name}.ann", annotations)
    with pytest.raises(DataError, match=r"a\.ann, line 2.*stored text.*\n.*c\.ann, line 1"):
        tpner.read(tmp_path)
    assert list_mentions(tpner.read(tmp_path, skip_invalid=True)) == ["智能\n电表/DEV"]
