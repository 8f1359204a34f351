"""What `--mask` finds appears nowhere in what the command writes."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import ScriptedModel

import tpner
from tpner import Record
from tpner.cli import options
from tpner.masking.mentions import MentionIndex
from tpner.pipeline import analyze_texts
from tpner.templates.rules import Rules

PHONE = "13912345678"


@pytest.fixture
def scripted(monkeypatch):
    script = {"(?<=我是)张三": "PER", "春晓路电表厂8号": "ADDR", "电费": "FEE"}
    model = ScriptedModel(script, Rules(patterns={"PHONE": (r"1\d{10}",)}))
    monkeypatch.setattr(options, "open_model", model.open_model)
    return model


@pytest.fixture
def run_predict(cli, scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        Path("input").write_bytes(content.encode())
        return cli("predict", "--input", "input", *arguments)

    return run


def mask_text(model, text, *labels):
    return analyze_texts([text], model, mask=labels)[0].text


def test_a_document_keeps_every_other_character(run_predict):
    document = "\ufeff\u3000标题 \r\n\r\n[a|b]电费和电表\t\n\u2028电费\r\n\n\n末尾电费"
    assert run_predict(document, "--mask", "FEE", "--output", "out.md")[0] == 0
    assert Path("out.md").read_bytes() == document.replace("电费", "[FEE]").encode()
    assert run_predict(f"电费{PHONE}\n\n", "--mask", "all")[1] == "[FEE][PHONE]\n\n"
    assert "Did you mean 'FEE'" in run_predict("电费", "--mask", "PER,FEES")[2]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_anchored_patterns_match_each_line(run_predict, line_end):
    Path("s.toml").write_text("[types.ID]\npatterns = ['^A\\d+', 'B\\d+$', 'C\\d+\\Z']\n")
    document = "\ufeffA1 x B2\nA3 y B4\nz C5\n".replace("\n", line_end)
    run_predict(document, "--schema", "s.toml", "--mask", "ID", "--output", "out.txt")
    expected = "\ufeff[ID] x [ID]\n[ID] y [ID]\nz [ID]\n".replace("\n", line_end)
    assert Path("out.txt").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    "labels",
    [
        {"input_mentions": "张三 (PER)", "marked_text": "我是[张|A]三"},
        {"label": [[2, 4, "PER"]], "spans": [{"start": 2, "end": 3, "label": "A", "text": "张"}]},
        {"label": {"PER": {"张三": [[2, 3]]}}},
        {"annotations": [{"result": [{"value": {"start": 2, "end": 4, "text": "张三"}}]}]},
        {"tokens": ["我", "是", "张", "三"]},
        {"tokens": [{"text": character} for character in "我是张三"]},
        {"words": ["我", "是", "张", "三"]},
        {"备注": "張 三来电", "meta": {"张三": ["找张\u200b三"]}, "raw": json.dumps({"a": "张三"})},
    ],
)
@pytest.mark.parametrize("to", ["jsonl", "csv", "doccano", "label-studio", "uie", "conll"])
def test_no_field_repeats_a_mention(run_predict, labels, to):
    row = json.dumps({"text": "我是张三", "类别": "咨询", **labels})
    status, output, _ = run_predict(row, "--mask", "PER", "--to", to, "--explain")
    assert status == 0
    assert "PER" in output and (to == "conll" or "咨询" in output)
    assert not any(leak in output for leak in ("张", "張", "u5f20"))


def test_numeric_cells_are_searched(run_predict):
    rows = [{"内容": int(PHONE), "备用": 13800001111.0, "次数": 3}]
    row = json.loads(run_predict(json.dumps(rows), "--mask", "PHONE")[1])
    assert (row["内容"], row["text"], row["备用"], row["次数"]) == (*["[PHONE]"] * 3, 3)


def test_a_mention_is_masked_in_earlier_rows_and_later_occurrences(run_predict):
    table = "内容,备注\n张三来过,\n我是张三，张三丰是我爷爷,住春晓路电表厂8号\n"
    _, _, errors = run_predict(
        table, "--format", "csv", "--mask", "PER,ADDR", "--output", "out.xlsx"
    )
    assert [(r.text, r.fields["备注"] or "") for r in tpner.read("out.xlsx")] == [
        ("[PER]来过", ""),
        ("我是[PER]，[PER]丰是我爷爷", "住[ADDR]"),
    ]
    assert "Masked in '内容': PER 3.\nMasked in '备注': ADDR 1." in errors


@pytest.mark.parametrize(
    ("rules", "label", "expected"),
    [
        (Rules(words={"DEV": ("电表",)}), "ADDR", f"[ADDR]{PHONE}"),
        (Rules(words={"DEV": ("电表",)}), "all", f"[ADDR]{PHONE}"),
        (Rules(patterns={"A": (r"1\d{10}",), "LONGER": (r"号\d+",)}), "A", "春晓路电表厂8号[A]"),
        (Rules(patterns={"A": (r"号\d{3}", r"\d{10}$")}), "A", "春晓路电表厂8[A]"),
    ],
)
def test_overlapping_spans_are_masked_whole(scripted, rules, label, expected):
    scripted.rules = rules
    assert mask_text(scripted, f"春晓路电表厂8号{PHONE}", label) == expected


def test_nested_entities_follow_the_markers():
    model = ScriptedModel({"张三的电表": "OUTER", "张三": "PER", "电表": "DEV"}, nested=True)
    (record,) = analyze_texts(["查张三的电表"], model, mask=["PER"], explain=True)
    assert [(e.text, e.value) for e in record.entities] == [
        ("[PER]的电表", None),
        ("[PER]", None),
        ("电表", "电表"),
    ]
    assert "张三" not in json.dumps(record.to_dict(), ensure_ascii=False)
    (record,) = analyze_texts(["查张三的电表"], model, mask=["OUTER"])
    assert (record.text, [e.text for e in record.entities]) == ("查[OUTER]", ["[OUTER]"])


def test_rules_that_a_schema_replaced_still_mask(model, tmp_path, cli):
    (tmp_path / "own.toml").write_text("[types.PHONE]\npatterns = ['1\\d{10}']\n")
    (tmp_path / "new.toml").write_text("[types.CODE]\nwords = ['abc']\n")
    model.with_rules(tmp_path / "own.toml").save(tmp_path / "model")
    arguments = ["--model", tmp_path / "model", "--schema", tmp_path / "new.toml", "--mask", "all"]
    output = cli("predict", f"abc，{PHONE}", *arguments)[1]
    assert "[PHONE]" in output and not any(character.isdigit() for character in output)


@pytest.mark.parametrize("arguments", [[], ["--explain"]])
def test_an_interrupted_run_leaves_no_mention(run_predict, scripted, tmp_path, arguments):
    scripted.calls.interrupt_at = "停"
    lines = f"我是张三{PHONE}查电费\n" * 300 + "停"
    assert run_predict(lines, "--mask", "PER,PHONE", "--output", "out.csv", *arguments)[0] != 0
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "input"]
    assert len(files) == (0 if arguments else 1)
    for path in files:
        assert not any(leak in path.read_text() for leak in ("张", "u5f20", PHONE))


def test_every_turn_is_masked_and_markers_have_speakers(scripted):
    text = f"客户(张三)：我是张三 坐席：请打{PHONE}"
    (record,) = analyze_texts([text], scripted, mask=["all"], speakers=["坐席", "客户"])
    assert record.text == "客户([PER])：我是[PER] 坐席：请打[PHONE]"
    assert [entity.speaker for entity in record.entities] == ["客户", "客户", "坐席"]


def test_a_short_mention_does_not_match_inside_a_number_or_word():
    model = ScriptedModel({"Ada": "PER", "12": "AGE"})
    records = [Record("Ada, 12: ADA met Adam 120 times"), Record("ada", fields={"日": "12-28"})]
    first, second = analyze_texts(records, model, mask=["all"])
    assert first.text == "[PER], [AGE]: [PER] met Adam 120 times"
    assert (second.text, second.fields) == ("[PER]", {"日": "12-28"})


@settings(max_examples=100, deadline=None)
@given(st.text("甲乙丙", max_size=12), st.sets(st.text("甲乙丙", min_size=1, max_size=4)))
def test_the_index_agrees_with_a_naive_search(text, keys):
    index = MentionIndex()
    for key in keys:
        index.add_key(key, label=key)
    expected = {
        (start, start + len(key), key)
        for key in keys
        for start in range(len(text))
        if text.startswith(key, start)
    }
    assert {span[:3] for span in index.find_spans(text)} == expected
