"""The model directory: what saving may replace, and what loading accepts."""

import json
import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from samples import POWER

import tpner
from tpner.errors import ModelError

ARCHIVE = Path(__file__).parent / "fixtures" / "format-1.tar.xz"
FORMAT_1_MODELS = [
    "tpner",
    "tpner-word-features",
    "tpner-enumerator",
    "tpner-student",
    "tpner-paper",
]
FORMAT_1_MODELS += [
    "bert-crf",
    "tpner-no-template",
    "tpner-paper-no-template",
    "bilstm-cnn-crf",
    "crf",
]


def read_files(directory):
    return {
        str(f.relative_to(directory)): f.read_bytes() for f in directory.rglob("*") if f.is_file()
    }


@pytest.fixture
def format_1(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "old")
    return tmp_path / "old"


@pytest.mark.parametrize("name", FORMAT_1_MODELS)
def test_format_1_predicts_what_its_release_did(format_1, tmp_path, name):
    predictions = json.loads((format_1 / "predictions.json").read_bytes())[name]
    original = read_files(format_1 / name)
    tpner.load(format_1 / name).save(tmp_path / "new")

    for directory in format_1 / name, tmp_path / "new":
        for mode, rows in predictions.items():
            model = tpner.load(directory, device="cpu", full_precision=mode == "full_precision")
            records = model.predict(row["text"] for row in rows)
            actual = {(i, *e.key): e.score for i, r in enumerate(records) for e in r.entities}
            expected = {
                (i, e["start"], e["end"], e["label"]): e["score"]
                for i, row in enumerate(rows)
                for e in row["entities"]
            }
            assert expected and actual == pytest.approx(expected, abs=2e-3)
            assert "PHONE" in model.labels and model.was_trained_on("查电费")
    assert read_files(format_1 / name) == original


def test_format_1_serves_as_a_backbone_and_can_be_overwritten(format_1):
    model = tpner.train(POWER[:2], backbone=format_1 / "tpner", settings={"max_steps": 1})
    assert model.predict(["办理过户手续"])[0].entities[0].label == "BIZ"
    model.save(format_1 / "bert-crf", overwrite=True)
    assert not list((format_1 / "bert-crf").glob("tagger.*"))


def test_saving_destroys_nothing_unless_told_to(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(ModelError, match="already holds a model"):
        model.save(tmp_path / "model")
    (tmp_path / "model.json").write_text("{}")  # Another program's.
    with pytest.raises(ModelError, match="is not a model"):
        model.save(tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model.json"]


def test_overwriting_replaces_only_the_models_own_files(cli, model, tmp_path):
    model.save(tmp_path)
    own = {"l.txt": "查[电费|FEE]".encode(), ".git/HEAD": b"ref", "bart/notes.md": b"notes"}
    for name, content in own.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)

    status, *_ = cli(
        "train", tmp_path / "l.txt", "--method", "crf", "--out", tmp_path, "--overwrite"
    )

    files = read_files(tmp_path)
    assert status == 0 and files.items() >= own.items() and "encoder.onnx" not in files
    (tmp_path / "topics.json").write_text("the user's, and no part of a crf model")
    with pytest.raises(ModelError, match=r"topics\.json is not part of the model"):
        model.save(tmp_path, overwrite=True)


def test_files_follow_the_umask_and_keep_the_mode_of_what_they_replace(model, tmp_path):
    previous = os.umask(0o027)
    try:
        model.save(tmp_path / "model")
        modes = {file.stat().st_mode & 0o777 for file in (tmp_path / "model").rglob("*.*")}
        (tmp_path / "model/schema.json").chmod(0o600)
        model.save(tmp_path / "model", overwrite=True)
    finally:
        os.umask(previous)
    assert modes == {0o640}
    assert (tmp_path / "model/schema.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", ["train", "distill", "pretrain"])
def test_an_impossible_output_fails_before_the_input_is_read(cli, tmp_path, command):
    (tmp_path / "file").touch()
    status, _, error = cli(command, tmp_path / "missing.txt", "--out", tmp_path / "file" / "model")
    assert status == 1 and "Cannot write to" in error


def test_a_trained_model_is_kept_if_its_directory_is_taken_meanwhile(cli, tmp_path, monkeypatch):
    tpner.write(POWER, tmp_path / "data.jsonl")
    train = tpner.train

    def train_and_take_directory(*arguments, **options):
        (tmp_path / "out").mkdir()
        (tmp_path / "out/notes.txt").write_text("notes")
        return train(*arguments, **options)

    monkeypatch.setattr(tpner, "train", train_and_take_directory, raising=False)
    status, _, error = cli(
        "train", tmp_path / "data.jsonl", "--method", "crf", "--out", tmp_path / "out"
    )

    (kept,) = tmp_path.glob("out-*")
    assert status == 1 and str(kept) in error and tpner.load(kept).labels
    assert read_files(tmp_path / "out") == {"notes.txt": b"notes"}


def test_a_failed_save_leaves_nothing(model, tmp_path):
    with pytest.raises(AttributeError):
        replace(model, recognizer=None).save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_loaded_model_outlives_its_directory(model_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    model = tpner.load(shutil.copytree(model_directory, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    assert model.predict(["查电费", *(f"电表坏了{n}" for n in range(100))])[0].entities


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.json", "{}", "is not a model"),
        ("model.json", '{"format_version": 99, "tpner_version": "9"}', "Upgrade tpner"),
        ("encoder.onnx", "cut short", "damaged"),
        ("graph_weights.bin", "cut short", "damaged"),
        ("tokenizer.json", "", "damaged"),
    ],
)
def test_what_is_no_model_is_refused(model_directory, tmp_path, file, content, cause):
    directory = shutil.copytree(model_directory, tmp_path / "broken")
    (directory / file).write_text(content)
    with pytest.raises(ModelError, match=cause):
        tpner.load(directory).predict(["查电费"])
