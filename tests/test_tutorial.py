"""The tutorial's blocks, in order, with a simulated user on the labelling page."""

import re
import shlex
from pathlib import Path

from openpyxl import load_workbook
from servers import create_client, run_app, wait_until

import tpner
from tpner import bundled

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorial.md"
TYPE_NAMES = {"机器设备": "设备", "电价电费": "费用", "业务需求": "业务"}
LABELLED_COUNT = 15


def label_texts(client, gold_by_text, *, saves_model):
    def call_api(method, route, **body):
        return client.request(method, f"/api/{route}", json=body).raise_for_status().json()

    for _ in range(LABELLED_COUNT):
        task = call_api("POST", "next", tab_id="tab")["result"]
        entities = gold_by_text[task["text"]].entities
        spans = [(e.start, e.end, TYPE_NAMES[e.label]) for e in entities if e.label in TYPE_NAMES]
        annotation = {"state": "accepted", "spans": spans, "annotated_labels": task["labels"]}
        call_api("PUT", f"texts/{task['id']}", previous=task["stored"], annotation=annotation)
    if saves_model:
        call_api("POST", "model")
        wait_until(lambda: not call_api("GET", "status")["status"]["learner"]["is_saving"], 300)


def test_the_tutorial_goes_from_a_workbook_to_the_report_and_the_safe_file(
    cli, tmp_path, monkeypatch, shipped_weights
):
    records = bundled.power_set("train")[::8]
    gold_by_text = {record.text: record for record in records}
    apps = []
    monkeypatch.setattr(bundled, "power_set", lambda _: records)
    monkeypatch.setattr("uvicorn.run", lambda app, **_: apps.append(app))
    monkeypatch.chdir(tmp_path)

    def run_line(line):
        program, *arguments = shlex.split(line)
        if program == "curl":
            with run_app(apps.pop()) as url:
                response = create_client(url).post("/predict", content=arguments[-1])
            assert response.json()["results"][0]["text"] == "查电费"
            return
        is_labelling = arguments[0] == "label"
        status, _, error = cli(*arguments, *["--set", "max_steps=40"] * is_labelling)
        assert status == 0, f"{line}\n{error}"
        if is_labelling:
            with run_app(apps.pop()) as url:
                label_texts(create_client(url), gold_by_text, saves_model="--out" in arguments)

    page = TUTORIAL.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if language == "python":
            exec(block, {})
        elif language == "toml":
            Path(block.split()[1]).write_text(block, encoding="utf-8")
        else:
            for line in block.splitlines():
                run_line(line)

    training_set, test_set = tpner.read("labels.jsonl"), tpner.read("test.jsonl")
    assert len({record.text for record in training_set + test_set}) == 2 * LABELLED_COUNT
    assert all(record.fields["工单号"].startswith("A") for record in training_set)
    assert all(tpner.load("ner").was_trained_on(record.text) for record in training_set)
    report = Path("report.html").read_text(encoding="utf-8")
    assert "2026-11-02" in report and "设备" in report
    assert not any(text in report for text in gold_by_text if len(text) > 15)
    header, *rows = load_workbook("safe.xlsx").active.values
    assert header[:3] == ("工单号", "日期", "客户原话") and len(rows) == len(records)
    assert "张三" not in str(rows) and "1380000" not in str(rows)
