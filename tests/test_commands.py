"""`train`, `predict --explain`, `evaluate` and `mine-topics`, as a user runs them."""

import io
import json
from collections import Counter

import pytest
from rich.console import Console
from samples import FAST, POWER

from tpner import bundled
from tpner.cli.display import show_record
from tpner.records import Record
from tpner.text.tokens import compute_fingerprint


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text("".join(json.dumps(record.to_dict()) + "\n" for record in POWER))
    return path


def test_mine_edit_train_evaluate_and_explain(cli, data, tiny_bert, tmp_path):
    topics, model = tmp_path / "topics.json", tmp_path / "model"
    mined = json.loads(cli("mine-topics", data, "--top", 1, "--json")[1])
    assert [(w["word"], w["weight"] > 0) for w in mined["FEE"]] == [("电费", True)]
    topics.write_text(json.dumps(mined | {"FEE": ["费用"]}))
    settings = [part for item in FAST.items() for part in ("--set", "{}={}".format(*item))]

    status, out, _ = cli(
        "train", data, "--out", model, "--backbone", tiny_bert, "--topics", topics, *settings
    )

    assert (status, out) == (0, "")
    status, out, err = cli("evaluate", data, "--model", model, "--json")
    assert (json.loads(out)["f1"], json.loads(out)["false_hit_rate"]) == (1, 0)
    assert "were trained on" in err
    (entity,) = json.loads(cli("predict", "查电费", "--model", model, "--explain")[1])["entities"]
    assert entity["explanation"]["prompts"][0]["text"] == "电费是一个fee类型的实体，与费用相关"


def test_evaluate_scores_another_systems_output(cli, data, tmp_path):
    output = tmp_path / "theirs.jsonl"
    rows = [POWER[0], *(Record(record.text) for record in POWER[1:])]
    output.write_text("".join(json.dumps(record.to_dict()) + "\n" for record in rows))
    status, out, _ = cli("evaluate", data, "--predictions", output)
    assert status == 0
    assert ["All", "types", "100.0", "7.1", "13.3", "14"] in map(str.split, out.splitlines())


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "no labelled text"),
        ('{"text": "查电费", "entities": []}', [], "entit"),
        (
            '{"text": "查电费", "entities": [{"start": 1, "end": 9, "label": "F"}]}',
            [],
            "line 1.*outside",
        ),
        (None, ["--backbone", "no/such/folder"], "Unknown backbone"),
        (None, ["--set", "epoch=1"], "Did you mean 'epochs'"),
        (None, ["--schema", "missing.toml"], "missing.toml"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(
    cli, data, tmp_path, shipped_weights, content, options, cause
):
    import re

    if content is not None:
        data.write_text(content, encoding="utf-8")
    status, out, err = cli("train", data, "--out", tmp_path / "model", *options)
    assert (status, out, err.count("Error: ")) == (1, "", 1)
    assert re.search(cause, err)
    assert list(tmp_path.iterdir()) == [data]


def test_a_directory_that_is_no_model(cli, tmp_path):
    status, out, err = cli("predict", "查电费", "--model", tmp_path)
    assert (status, out) == (1, "")
    assert "is not a model" in err


def test_without_a_model_predict_uses_the_bundled_one(cli, shipped_weights):
    status, out, err = cli("predict", "查电费")
    assert (status, json.loads(out)["entities"][0]["label"]) == (0, "FEE")
    assert "model-written and model-labelled" in err


def test_bundled_splits_share_no_text_and_hold_every_type():
    splits = [bundled.power_set(name) for name in ("train", "dev", "test")]
    texts = [compute_fingerprint(record.text) for split in splits for record in split]
    assert len(set(texts)) == len(texts) >= 700
    counts = [Counter(e.label for record in split for e in record.entities) for split in splits]
    assert all(each.keys() == counts[0].keys() and len(each) == 13 for each in counts)


def test_terminal_shows_text_as_text(model):
    console = Console(file=io.StringIO(), width=200)
    (record,) = model.predict(["查电费"], explain=True)
    show_record(console, Record("查电费[bold]\x1b[2J", record.entities))
    shown = console.file.getvalue()
    assert "查电费[FEE " in shown and "[bold]" in shown and "电费是一个fee类型的实体" in shown
    assert "\x1b" not in shown
