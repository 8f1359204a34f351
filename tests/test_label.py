"""The labelling session, its storage, its learner and its API."""

import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from labelling_sessions import SCHEMA, create_session, serve_session
from samples import POWER, build_record, list_entity_keys
from servers import create_client, wait_until

import tpner
from tpner.errors import DataError
from tpner.evaluation.metrics import Counts
from tpner.labelling.estimate import estimate_f1
from tpner.labelling.fine_tuning import FineTuner
from tpner.labelling.mention_memory import combine_with_memory
from tpner.labelling.schemas import Annotation, UpdateRequest
from tpner.labelling.session import ConflictError
from tpner.labelling.store import compute_text_id
from tpner.labelling.suggester import Suggester, TrainingData
from tpner.records import Entity, Record
from tpner.templates.schema import PartialSchema

TEXTS = ["招行的年费", "招行利息", "你好"]
POWER_SCHEMA = PartialSchema.parse(
    {"types": {entity.label: {} for record in POWER for entity in record.entities}}, source=""
)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "labels.jsonl"


@pytest.fixture
def start_session(output):
    """Each call closes the previous session, as a restart does."""
    sessions = []

    def restart_session(texts=TEXTS, **options):
        if sessions:
            sessions.pop().close()
        sessions.append(create_session(output, texts, **options))
        return sessions[0]

    yield restart_session
    for session in sessions:
        session.close()


def accept_text(session, text, spans=None):
    task = session.get_task(compute_text_id(text))
    annotation = Annotation(
        state="accepted",
        spans=tuple(task.spans if spans is None else spans),
        annotated_labels=tuple(task.labels),
    )
    suggestions = None if task.suggestions is None else tuple(task.suggestions)
    update = UpdateRequest(previous=task.stored, annotation=annotation, suggestions=suggestions)
    session.update_text(task.id, update)


def test_only_accepted_texts_are_gold_and_columns_survive_restarts(start_session, output):
    fields = {"编号": 7, "label": "投诉", "tags": ["急"], "客户原话": TEXTS[0]}
    pool = [Record(TEXTS[0], fields=fields), *TEXTS[1:]]
    session = start_session(pool)
    accept_text(session, TEXTS[0], [(3, 5, "费用")])
    skip = UpdateRequest(
        previous=Annotation(state="pending"), annotation=Annotation(state="skipped")
    )
    session.update_text(compute_text_id(TEXTS[1]), skip)

    session = start_session(pool)
    assert session.get_next_task("tab").text == "你好"
    accept_text(session, "你好")

    first, second = tpner.read(output)
    assert (list_entity_keys(first), first.fields, second) == (
        [(3, 5, "费用")],
        fields,
        Record("你好"),
    )
    assert first.annotated_labels == {"银行", "费用"}
    assert session.get_next_task("tab") is None
    assert session.get_status().estimate.f1 == 0  # 招行 was suggested, and 年费 was not.


def test_type_changes_survive_a_restart_with_the_same_options(start_session, output):
    session = start_session()
    accept_text(session, TEXTS[0])
    session.change_type("银行", "机构")
    session.change_type("费用", None)
    session.change_type(None, "产品")
    for name, new_name in ("机构", None), ("产品", "机构"), ("银行", "X"):
        with pytest.raises(ConflictError):
            session.change_type(name, new_name)

    session = start_session()

    status = session.get_status()
    assert status.type_counts == [("机构", 1), ("产品", 0)] and status.estimate.f1 == 1
    assert session.get_task(compute_text_id(TEXTS[1])).spans == [(0, 2, "机构")]
    assert tpner.read(output)[0].annotated_labels == {"机构"}


def test_a_new_type_may_take_a_renamed_types_name_but_not_its_rules(start_session):
    session = start_session()
    session.change_type("银行", "机构")
    session.change_type(None, "银行")
    with pytest.raises(DataError, match="no visible character"):
        session.change_type(None, "\u200b")
    assert session.get_task(compute_text_id(TEXTS[1])).spans == [(0, 2, "机构")]


def test_an_earlier_text_gets_suggestions_only_for_new_types(start_session):
    session = start_session(["招行白金卡", "白金卡"])
    accept_text(session, "招行白金卡", [])
    session.change_type(None, "产品")
    accept_text(session, "白金卡", [(0, 3, "产品")])
    assert session.get_task(compute_text_id("招行白金卡")).spans == [(2, 5, "产品")]


def test_labels_in_the_input_are_shown_but_are_not_gold(start_session, output):
    session = start_session([build_record(TEXTS[0], ("年费", "费用"))])
    task = session.get_next_task("tab")
    assert (task.spans, task.suggestions) == ([(0, 2, "银行"), (3, 5, "费用")], None)
    assert not output.exists()


def test_each_tab_keeps_its_own_text(start_session):
    session = start_session()
    texts = [session.get_next_task(tab).text for tab in "abca"]
    assert sorted(texts[:3]) == sorted(TEXTS) and texts[3] == texts[0]


def test_rows_from_other_programs_are_kept(start_session, output):
    existing = [build_record("查电费", ("电费", "FEE"))] * 2
    tpner.write(existing, output)
    session = start_session()
    with output.open("a", encoding="utf-8") as file:
        file.write('{"text": "added meanwhile", "entities": []}\n')

    accept_text(session, "你好")

    records = tpner.read(output)
    assert records == [*existing, Record("added meanwhile"), Record("你好")]
    assert records[0].annotated_labels == {"FEE"}


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "ab", "entities": [{"start": 0, "end": 1, "label": "X", "score": 0.5}]}',
        '{"text": "not labelled"}',
        '{"text": "a", "entities": []}\n{"text": "b", "_input_hash": 1, "answer": "reject"}',
        '{"text": "a", "entit',
    ],
)
def test_an_output_that_is_not_accepted_labels_is_left_alone(start_session, output, content):
    output.write_text(content, encoding="utf-8")
    with pytest.raises(DataError, match=r"labels\.jsonl"):
        start_session()
    assert output.read_text(encoding="utf-8") == content


def test_two_servers_cannot_share_an_output(start_session, output):
    start_session()
    with pytest.raises(DataError, match="Another `tpner label`"):
        create_session(output, TEXTS)


def test_a_failed_write_changes_nothing(start_session, output, monkeypatch):
    session = start_session()
    accept_text(session, TEXTS[0])

    def fail_to_sync(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", fail_to_sync)
    with pytest.raises(OSError, match="No space"):
        accept_text(session, TEXTS[1])
    assert session.get_status().accepted_count == len(tpner.read(output)) == 1


def test_a_pattern_timeout_leaves_the_text_open_to_labelling(start_session, monkeypatch):
    monkeypatch.setattr("tpner.templates.rules.PATTERN_TIMEOUT_SECONDS", 0.05)
    schema = PartialSchema.parse({"types": {"X": {"patterns": [r"(\d|\d\d)+元"]}}}, source="")
    assert start_session(["1" * 60 + " 元"], schema=schema).get_next_task("tab").spans == []


def test_the_api_rejects_other_sites_and_invalid_spans(output):
    route = f"/api/texts/{compute_text_id('招行 年费')}"

    def create_body(*span):
        return {
            "previous": {"state": "pending"},
            "annotation": {"state": "accepted", "spans": [span]},
        }

    body = create_body(0, 2, "银行")
    with serve_session(output, ["招行 年费"]) as url:
        client = create_client(url)
        for headers, status in [
            ({"Host": "rebound.example"}, 403),
            ({"Origin": "https://other.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
            ({"Content-Type": "text/plain"}, 415),
        ]:
            assert client.put(route, json=body, headers=headers).status_code == status
            assert client.post("/api/model", json={}, headers=headers).status_code == status
        assert "access-control-allow-origin" not in client.options(route).headers
        for span, status in ((0, 9, "银行"), 422), ((2, 3, "银行"), 422), ((0, 2, "X"), 409):
            assert client.put(route, json=create_body(*span)).status_code == status
        assert not output.exists()

        for _ in range(2):  # A repeated request is no conflict.
            assert client.put(route, json=body, headers={"Origin": url}).is_success


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--output", "texts.jsonl"], "is the input"),
        (["--output", "labels.xlsx"], "must be a .jsonl file"),
        (["--output", "labels.jsonl", "--host", "0.0.0.0"], "needs an API key"),
        (["--output", "labels.jsonl", "--exclude", "texts.jsonl"], "no text to label"),
        (["--output", "labels.jsonl", "--set", "epoch=3"], "epochs"),
    ],
)
def test_invalid_options_fail_before_the_server_starts(cli, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TPNER_API_KEY", raising=False)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: None)
    Path("texts.jsonl").write_text(json.dumps({"text": "招行"}), encoding="utf-8")
    status, _, error = cli("label", "texts.jsonl", "--types", "银行", *options)
    assert status == 1 and cause in error


def test_rejected_mentions_stop_being_suggested():
    prediction = Record(
        "年费和利息", (Entity(0, 2, "费用", score=0.7), Entity(3, 5, "费用", score=0.7))
    )
    accepted = [Record("年费呢"), Record("问年费")]
    assert [entity.key for entity in combine_with_memory(prediction, accepted)] == [(3, 5, "费用")]


def test_incremental_examples_equal_a_rebuild_after_edits_and_undo(shipped_weights):
    model = tpner.from_types(["费用"]).with_threshold(0.05)
    suggester = Suggester(model, TrainingData(), TrainingData(schema=POWER_SCHEMA))
    texts = [a.text[:3] + b.text[1:] for a in POWER for b in POWER[:3]]
    corrected = build_record("查电费", ("查", "BIZ"))
    for accepted in POWER[:1], POWER[:2], POWER[:4], POWER[:3], [corrected, *POWER[1:3]]:
        expected = model.with_types(POWER_SCHEMA).with_examples(accepted).predict(texts)
        actual = suggester.get_model(accepted).predict(texts)
        assert list(map(list_entity_keys, actual)) == list(map(list_entity_keys, expected))
        scores = [[e.score for r in records for e in r.entities] for records in (actual, expected)]
        assert scores[0] == pytest.approx(scores[1], abs=1e-3)


class BlockingFineTuner:
    def __init__(self, result):
        self.result, self.release, self.text_counts = result, threading.Event(), []

    def train_model(self, records, schema, use_backbone):
        self.text_counts.append(len(records))
        assert self.release.wait(60)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def close(self):
        self.release.set()


def label_during_training(start_session, fine_tuner):
    texts = [f"第{number}号" for number in range(25)]
    session = start_session([*texts, "查电费"], schema=POWER_SCHEMA, fine_tuner=fine_tuner)
    for text in texts[:20]:
        accept_text(session, text, [(0, 1, "ADDR")])
    session.get_status()
    wait_until(lambda: fine_tuner.text_counts)
    for text in texts[20:]:
        accept_text(session, text, [(0, 1, "ADDR")])
    assert session.get_status().learner.is_training
    fine_tuner.release.set()
    session.wait_until_idle()
    return session


def test_labelling_goes_on_during_training_and_then_uses_its_model(start_session, model):
    session = label_during_training(start_session, BlockingFineTuner(model))
    assert session.get_status().learner.trained_text_count == 20
    assert (1, 3, "FEE") in session.get_task(compute_text_id("查电费")).spans
    session.change_type("FEE", "费用")
    assert (1, 3, "费用") in session.get_task(compute_text_id("查电费")).spans


def test_a_failed_training_is_reported_and_not_repeated_at_once(start_session):
    fine_tuner = BlockingFineTuner(MemoryError())
    session = label_during_training(start_session, fine_tuner)
    accept_text(session, "查电费")
    assert session.get_status().learner.error == "MemoryError"
    assert fine_tuner.text_counts == [20]


def test_saving_without_fine_tuning_replaces_no_other_directory(
    start_session, tmp_path, shipped_weights
):
    (tmp_path / "model").mkdir()
    model = tpner.from_types(SCHEMA).with_threshold(0.01)
    session = start_session(model=model)
    with pytest.raises(ConflictError):
        session.save_model()
    accept_text(session, TEXTS[0], [(3, 5, "费用")])

    for _ in range(2):
        session.save_model()
        session.wait_until_idle()

    status = session.get_status().learner
    assert (status.error, status.saved_directory) == (None, str(tmp_path / "model-2"))
    expected = model.with_examples([build_record(TEXTS[0], ("年费", "费用"))]).predict(TEXTS)
    assert tpner.load(status.saved_directory).predict(TEXTS) == expected != model.predict(TEXTS)


def test_closing_stops_the_training_process(shipped_weights):
    fine_tuner, children = FineTuner(), set(multiprocessing.active_children())
    with ThreadPoolExecutor() as pool:
        training = pool.submit(fine_tuner.train_model, POWER, POWER_SCHEMA)
        wait_until(lambda: set(multiprocessing.active_children()) - children)
        fine_tuner.close()
        assert training.exception(60)
    wait_until(lambda: not set(multiprocessing.active_children()) - children)


def test_a_plateau_is_reported_only_when_f1_stops_rising():
    rising = [Counts(index // 20, 10, 10) for index in range(200)]
    flat = rising + [rising[-1]] * 450
    assert not any(estimate_f1(rising[:end]).has_plateaued for end in range(201))
    assert estimate_f1(flat).has_plateaued and estimate_f1(flat).f1 == pytest.approx(0.9)
    assert estimate_f1([Counts(0, 0, 0)] * 200).f1 is None
