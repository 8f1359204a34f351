"""`tpner predict` on files and pipes: validation, checkpoints and display."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console
from scripted_model import ScriptedModel

import tpner
from tpner import Entity, Record
from tpner.cli import options
from tpner.cli.display import show_record
from tpner.prediction_checkpoint import compute_with_checkpoint


@pytest.fixture
def scripted(monkeypatch):
    model = ScriptedModel({"电费": "FEE", "电表": "DEV", "昨天": "DATE"})
    monkeypatch.setattr(options, "open_model", model.open_model)
    return model


@pytest.fixture
def run_predict(cli, scripted, tmp_path, monkeypatch):
    """Run in a directory that holds only the file `input`."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        Path("input").write_bytes(text.encode())
        return cli("predict", "--input", "input", *arguments)

    return run


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_real_model_reads_standard_input(cli, model_directory, monkeypatch):
    table = "户号,内容\r\n007,电表坏了\r\n008,\r\n009,查电费\r\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(table.encode("gbk"))))
    rows = map(json.loads, cli("predict", "--model", model_directory)[1].splitlines())
    assert [(row["户号"], [e["value"] for e in row["entities"]]) for row in rows] == [
        ("007", ["电表"]),
        ("008", []),
        ("009", ["电费"]),
    ]


@pytest.mark.parametrize("arguments", [["--types", "费用，设备"], ["--schema", "s.toml"]])
def test_types_need_no_model(cli, shipped_weights, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text('[types."费用"]\n[types."设备"]\n', encoding="utf-8")
    status, output, _ = cli("predict", "查电费", "电表坏了", "--threshold", 0.001, *arguments)
    labels = {e["label"] for line in output.splitlines() for e in json.loads(line)["entities"]}
    assert status == 0 and labels and labels <= {"费用", "设备"}


def test_labels_in_the_input_are_kept_apart(run_predict):
    row = json.loads(run_predict('{"text": "查电费", "entities": "mine", "label": 1}')[1])
    assert (row["input_entities"], row["label"], len(row["entities"])) == ("mine", 1, 1)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ('{"text": "a"}\n' * 500 + "{", [], "line 501"),
        ("a", ["text"], "not both"),
        ("a", ["--output", "input", "--to", "jsonl", "--overwrite"], "is the input"),
        ("a", ["--output", "."], "is a directory"),
        ("a", ["--output", "input/out.jsonl"], "Cannot write"),
        ("a", ["--output", "out.pdf"], "--to"),
        ("a" * 40_000, ["--output", "out.xlsx"], "32,767"),
        ("a", ["--mask", ""], "--mask is blank"),
        (
            "序号,类别,内容\n1,咨询,a\n2,咨询,b\n",
            ["--keep-columns", "类型"],
            "Unknown column '类型'",
        ),
        ("日期,内容\n2027-01-05,a\n01/02/2027,b\n", ["--date", "日期"], "line 3: Cannot read"),
    ],
    ids=range(10),
)
def test_errors_precede_model_loading(run_predict, scripted, text, arguments, message):
    status, output, errors = run_predict(text, *arguments)
    assert (status, output, scripted.calls.load_count) == (1, "", 0)
    assert message in errors
    assert Path("input").read_text(encoding="utf-8") == text


@pytest.mark.parametrize("output", ["out.jsonl", "out.xlsx"])
def test_an_interrupted_run_resumes(run_predict, scripted, tmp_path, output):
    lines = [f"{month}月没扣电费" for month in range(9)]
    scripted.calls.interrupt_at = lines[5]
    assert run_predict("\n".join(lines), "--output", output)[0] != 0
    (checkpoint,) = tmp_path.glob("*.partial")
    assert not Path(output).exists()
    checkpoint.write_bytes(checkpoint.read_bytes() + b'[5, [[[0, 1, "FE')  # A kill tears a line.

    scripted.calls.interrupt_at, scripted.calls.texts = None, []
    assert run_predict("\n".join(lines), "--output", output)[0] == 0

    assert scripted.calls.texts == lines[5:]
    assert list_names(tmp_path) == ["input", output]
    assert [(r.text, r.entities) for r in tpner.stream(output)] == [
        (line, (Entity(4, 6, "FEE", score=0.9),)) for line in lines
    ]


@pytest.mark.parametrize("arguments", [["--explain"], ["--mask", "FEE"]])
def test_a_resumed_run_writes_the_same_bytes(run_predict, scripted, arguments):
    arguments = [*arguments, "--format", "csv"]
    table = "内容,备注\n" + "".join(f"{n}不是电表的问题,{n}号电费\n" for n in range(300))
    run_predict(table, "--output", "whole.jsonl", *arguments)
    scripted.calls.interrupt_at = "299不是电表的问题"
    run_predict(table, "--output", "resumed.jsonl", *arguments)
    scripted.calls.interrupt_at = None
    assert "Resuming" in run_predict(table, "--output", "resumed.jsonl", *arguments)[2]
    assert Path("resumed.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


@pytest.mark.parametrize("changed", ["texts", "model"])
def test_other_texts_or_another_model_do_not_resume(run_predict, scripted, changed):
    scripted.calls.interrupt_at = "停"
    run_predict("电费\n停", "--output", "out.jsonl")
    scripted.calls.interrupt_at, scripted.calls.texts = None, []
    if changed == "model":
        scripted.script["开关"] = "DEV"
    run_predict("电表\n停" if changed == "texts" else "电费\n停", "--output", "out.jsonl")
    assert len(scripted.calls.texts) == 2


def test_two_runs_share_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("tpner.prediction_checkpoint._MAX_PENDING_ROWS", 3)
    texts = list("abcdefghijklmnop")

    def start_run(compute=lambda records: (record.text for record in records)):
        records, path = map(Record, texts), tmp_path / "checkpoint"
        return compute_with_checkpoint(
            records, compute, path, encode=str, decode=lambda _, stored: stored
        )

    first, second = start_run(), start_run()
    assert [next(first) for _ in range(4)] == texts[:4]
    assert [next(second) for _ in range(8)] == texts[:8]
    second.close()
    assert list(first) == texts[4:]
    assert list(start_run(compute=list)) == texts


def test_a_file_that_appears_during_a_run_is_kept(run_predict, scripted, tmp_path, monkeypatch):
    stream = scripted.stream

    def stream_and_create_output(records, explain):
        yield from stream(records, explain=explain)
        Path("out.jsonl").write_text("theirs")

    monkeypatch.setattr(scripted, "stream", stream_and_create_output)
    status, _, errors = run_predict("查电费", "--output", "out.jsonl")
    (result,) = tmp_path.glob("out-*.jsonl")
    assert (status, Path("out.jsonl").read_text()) == (1, "theirs")
    assert result.name in errors
    assert tpner.read(result)[0].entities[0].text == "电费"


def test_speakers_dates_and_kept_columns(run_predict):
    Path("s.toml").write_text('[types.DATE]\nnormalize = "date"\n')
    table = "工单号,日期,内容\nA1,2027/1/3,坐席：查电费吗 客户：昨天电表坏了\n"
    arguments = ["--schema", "s.toml", "--date", "日期", "--keep-columns", "工单号"]
    row = json.loads(run_predict(table, "--speakers", "坐席，客户", *arguments)[1])
    assert list(row) == ["工单号", "内容", "text", "entities"]
    assert [(e["value"], e["speaker"]) for e in row["entities"]] == [
        ("电费", "坐席"),
        ("2027-01-02", "客户"),
        ("电表", "客户"),
    ]
    assert "no text has a turn" in run_predict(table, "--speakers", "客服")[2]


def test_nested_entities_are_displayed():
    entities = Entity(1, 5, "BIZ"), Entity(1, 3, "DEV"), Entity(6, 8, "FEE", negated=True)
    console = Console(file=io.StringIO())
    show_record(console, Record("办电表校验无电费", entities))
    assert console.file.getvalue() == "办⟨电表[DEV]校验⟩[BIZ]无电费[FEE negated]\n"


def test_a_piped_prediction_imports_no_optional_library(model_directory):
    script = (
        "import atexit, sys; from tpner.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "predict", "查电费", "--model", model_directory]
    output = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    unneeded = {"cn2an", "dateparser", "jinja2", "openpyxl", "rich.progress", "tpner.masking"}
    assert '"value": "电费"' in output
    assert not unneeded.intersection(output.split())
