"""`tpner convert` and `tpner split`, and the reader behind the other commands."""

import json
import os
import subprocess
import sys

import pytest

import tpner


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("[[电表|DEV]校验|BIZ]\n[[电费|FEE]|费用]和[水费|费用]\n", encoding="utf-8")
    return path


def test_convert_renames_merges_and_drops(cli, data, tmp_path):
    out = tmp_path / "out.jsonl"
    assert cli("convert", data, out, "--rename", "费用=FEE", "--drop", "BIZ")[0] == 0
    assert [[entity.key for entity in record.entities] for record in tpner.read(out)] == [
        [(0, 2, "DEV")],
        [(0, 2, "FEE"), (3, 5, "FEE")],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--drop", "BIS"], "Did you mean 'BIZ'"),
        (["--rename", "BIZ"], "OLD=NEW"),
        (["--to", "pdf"], "one of: jsonl"),
        (["--format", "pdf"], "Unknown --format"),
        (["--to", "conll"], "overlap"),
    ],
)
def test_a_refused_conversion_leaves_nothing(cli, data, tmp_path, arguments, message):
    status, _, errors = cli("convert", data, tmp_path / "out.jsonl", *arguments)
    assert (status, list(tmp_path.iterdir())) == (1, [data])
    assert message in errors


def test_convert_overwrites_only_with_the_option(cli, data):
    before = data.read_bytes()
    assert "--overwrite" in cli("convert", data, data, "--drop", "BIZ")[2]
    assert data.read_bytes() == before
    assert cli("convert", data, data, "--drop", "BIZ", "--overwrite")[0] == 0
    assert data.read_text(encoding="utf-8").startswith("[电表|DEV]校验\n")


def test_convert_takes_raw_texts_but_no_unknown_labels(cli, tmp_path):
    (tmp_path / "raw.csv").write_text("id,text\n007,停电\n", encoding="gbk")
    _, out, errors = cli("convert", tmp_path / "raw.csv", "-", "--to", "doccano")
    assert json.loads(out) == {"id": "007", "text": "停电", "label": []}
    assert "No column of labels" in errors
    (tmp_path / "unknown.jsonl").write_text('{"text": "a", "ents": [{"a": 0, "b": 1, "c": "X"}]}')
    assert cli("convert", tmp_path / "unknown.jsonl", "-")[0] == 1


def test_pipes_work_in_an_ascii_locale_without_heavy_imports():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tpner", "convert", "-", "-", "--drop", "业务"],
        input="[查|业务][电费|FEE]\r\n".encode("utf-16"),
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
        check=True,
    )
    assert [entity["text"] for entity in json.loads(run.stdout)["entities"]] == ["电费"]
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "numpy", "openpyxl"}


def test_split_is_seeded_and_keeps_duplicates_together(cli, tmp_path):
    lines = [f"第{n}号[电表|DEV]" for n in range(80)] + [f"[{n}元|FEE]" for n in range(10)]
    lines += [f"第{n}号 [電表|DEV]" for n in range(9)] + ["[罕见|RARE]"]
    (tmp_path / "data.txt").write_text("\n".join(lines), encoding="utf-8")

    def run_split(out, *arguments):
        status, table, _ = cli("split", tmp_path / "data.txt", "--out", tmp_path / out, *arguments)
        names = ("train", "dev", "test")
        return status, table, [tpner.read(tmp_path / out / f"{name}.jsonl") for name in names]

    _, table, parts = run_split("a")
    assert sum(map(len, parts)) == 100
    assignments = {(r.text.split("号")[0], n) for n, part in enumerate(parts) for r in part}
    assert len(assignments) == 91
    rows = [line.split() for line in table.splitlines()]
    assert ["FEE", "8", "1", "1"] in rows
    assert ["RARE", "1", "0", "0"] in rows
    assert run_split("b")[2] == parts != run_split("c", "--seed", 1)[2]
    assert run_split("a", "--seed", 1) == (1, "", parts)


def test_a_broken_predicted_sequence_scores_nothing(cli, tmp_path):
    for name, last in ("gold", "E"), ("predicted", "M"):
        (tmp_path / name).write_text(f"电 B-X\n能 M-X\n表 {last}-X\n", encoding="utf-8")
    out = cli("evaluate", tmp_path / "gold", "--predictions", tmp_path / "predicted", "--json")[1]
    assert json.loads(out)["f1"] == 0


@pytest.mark.parametrize("option", ["--dev", "--unlabelled"])
def test_train_reads_every_input_first(cli, data, tmp_path, monkeypatch, option):
    monkeypatch.setitem(vars(tpner), "train", lambda *_, **__: pytest.fail("It trained."))
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    status, _, errors = cli("train", data, "--out", tmp_path / "m", option, tmp_path / "other.csv")
    assert status == 1
    assert "'a', 'b'" in errors


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("a.conll", "电 n B-X\n费 n I-X\n", []),
        ("a.txt", "[电|X]\n好\n", ["--to", "conll"]),
        ("a.txt", "[电|X]\n[电|X\n", ["--skip-invalid"]),
        ("a.csv", "标题\nid,text\n1,[电|X]\n", []),
        ("a.jsonl", '{"text": "好", "entities": []}', ["--per-entity"]),
    ],
)
def test_convert_never_replaces_its_input_by_less(cli, tmp_path, name, content, arguments):
    (path := tmp_path / name).write_text(content, encoding="utf-8")
    status, _, errors = cli("convert", path, path, "--overwrite", *arguments)
    assert (status, path.read_text(encoding="utf-8")) == (1, content)
    assert "Choose another" in errors


def test_convert_renames_annotated_labels(cli, tmp_path):
    row = {
        "text": "ab",
        "entities": [[0, 1, "A"], [1, 2, "B"]],
        "annotated_labels": ["A", "B", "C"],
    }
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    out = cli("convert", tmp_path / "a.jsonl", "-", "--rename", "A=D", "--drop", "B")[1]
    assert json.loads(out)["annotated_labels"] == ["C", "D"]


def test_split_refuses_to_replace_its_input(cli, data, tmp_path):
    assert cli("split", data, "--out", tmp_path / "s")[0] == 0
    (tmp_path / "link.jsonl").symlink_to(train := tmp_path / "s" / "train.jsonl")
    before = train.read_bytes()
    for path in train, tmp_path / "link.jsonl":
        status, _, errors = cli("split", path, "--out", tmp_path / "s", "--overwrite")
        assert (status, train.read_bytes()) == (1, before)
        assert "is the input" in " ".join(errors.split())


def test_failed_split_replaces_nothing(cli, data, tmp_path, monkeypatch):
    from tpner.cli import split as command

    before = dict.fromkeys(["train.jsonl", "test.jsonl", "notes.txt"], "old")
    (out := tmp_path / "s").mkdir()
    for name in before:
        (out / name).write_text("old")

    def write_until_full(records, path):
        if path.stem == "test":
            raise OSError(28, "No space left on device")
        tpner.write(records, path)

    with monkeypatch.context() as patch:
        patch.setattr(command, "write", write_until_full)
        assert cli("split", data, "--out", out, "--overwrite")[0] == 1
    assert {path.name: path.read_text() for path in out.iterdir()} == before
    assert cli("split", data, "--out", out, "--overwrite")[0] == 0
    assert [path.name for path in out.iterdir() if path.read_bytes() == b"old"] == ["notes.txt"]
