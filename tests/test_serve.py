"""The prediction service, on a real loopback socket."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from samples import POWER
from servers import create_client, is_listening, run_app, run_command, wait_until

import tpner
from tpner.model import Model
from tpner.serving.app import create_app
from tpner.serving.batcher import Batcher
from tpner.templates.schema import PartialSchema


@pytest.fixture(scope="module")
def client(model):
    with run_app(create_app(model, max_characters=100)) as url:
        yield create_client(url)


def predict(client, *texts, **options):
    return client.post("/predict", json={"texts": texts, **options})


def get_results(client, *texts, **options):
    return predict(client, *texts, **options).raise_for_status().json()["results"]


@contextmanager
def block_batches(monkeypatch):
    """Yield the event that releases the batches, the queued requests and the batch sizes."""
    release, requests, batch_sizes = threading.Event(), [], []
    initialize, enqueue = Batcher.__init__, Batcher.predict

    def initialize_blocking(self, predict_batch, **options):
        def predict_when_released(texts, options):
            batch_sizes.append(len(texts))
            assert release.wait(60)
            if "炸电表" in texts:
                raise ValueError(texts)
            return predict_batch(texts, options)

        initialize(self, predict_when_released, **options)

    async def count_and_enqueue(self, texts, options):
        requests.append(texts)
        return await enqueue(self, texts, options)

    monkeypatch.setattr(Batcher, "__init__", initialize_blocking)
    monkeypatch.setattr(Batcher, "predict", count_and_enqueue)
    try:
        yield release, requests, batch_sizes
    finally:
        release.set()


def send_together(monkeypatch, model, bodies, **app_options):
    """Queue `bodies` behind a blocked request, and return their responses and the batch sizes."""
    with (
        block_batches(monkeypatch) as (release, requests, batch_sizes),
        run_app(create_app(model, **app_options)) as url,
        ThreadPoolExecutor(len(bodies) + 1) as pool,
    ):
        client = create_client(url)
        first = pool.submit(predict, client, "查电费")
        wait_until(lambda: batch_sizes)
        futures = []
        for body in bodies:
            futures.append(pool.submit(client.post, "/predict", json=body))
            wait_until(lambda: len(requests) > len(futures))
        release.set()
        assert first.result().is_success
        return [future.result() for future in futures], batch_sizes[1:]


def test_concurrent_clients_get_the_results_of_the_command(model, cli, model_directory):
    texts = [a.text + b.text for a in POWER for b in POWER]
    output = cli("predict", *texts, "--model", model_directory)[1]
    with run_app(create_app(model)) as url, ThreadPoolExecutor(16) as pool:
        client = create_client(url)
        results = list(pool.map(lambda text: get_results(client, text), texts))
    assert results == [[json.loads(line)] for line in output.splitlines()]


def test_health_types_and_openapi(client):
    assert client.get("/health").json() == {"status": "ok"}
    types = {each["label"]: each for each in client.get("/types").json()["types"]}
    assert "电表" in types["DEV"]["topic_words"]
    route = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "texts" in route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert get_results(client) == []
    assert client.get("/static/app.py").status_code == 404


def test_items_keep_their_ids(client):
    items = {"id": "A-1", "text": "查电费"}, "电表坏了", {"id": 0, "text": ""}
    results = get_results(client, *items)
    assert [result.get("id") for result in results] == ["A-1", None, 0]
    [entity] = results[0]["entities"]
    assert (entity["value"], entity["negated"]) == ("电费", False)


def test_a_threshold_applies_to_its_request_alone(model, monkeypatch):
    texts = [a.text[:3] + b.text[1:] for a in POWER for b in POWER]
    thresholds = 0.05, 0.95, 0.05
    bodies = [{"texts": texts, "threshold": threshold} for threshold in thresholds]

    responses, batch_sizes = send_together(monkeypatch, model, bodies)

    expected = [[r.to_dict() for r in model.with_threshold(t).predict(texts)] for t in thresholds]
    assert [response.json()["results"] for response in responses] == expected
    assert expected[0] != expected[1] and batch_sizes == [200, 100]


def test_requested_types_are_encoded_once(shipped_weights, monkeypatch):
    model = tpner.from_types(["设备"]).with_threshold(0.05)
    calls, with_types = [], Model.with_types
    monkeypatch.setattr(Model, "with_types", lambda *args: calls.append(1) or with_types(*args))
    with run_app(create_app(model)) as url:
        client = create_client(url)
        for types in ["费用", "银行"], ["银行", " 费用"]:
            results = get_results(client, "查电费", "电表坏了", types=types)
            expected = with_types(model, ["费用", "银行"]).predict(["查电费", "电表坏了"])
            assert results == [record.to_dict() for record in expected] and expected[0].entities
        assert get_results(client, "电表坏了") == [model.predict(["电表坏了"])[0].to_dict()]
    assert len(calls) == 1


def test_speakers(model):
    rules = PartialSchema.parse({"types": {"X": {"words": ["房贷"]}}}, source="")
    with run_app(create_app(model.with_rules(rules))) as url:
        text = "坐席：房贷\n客户：房贷"
        [result] = get_results(create_client(url), text, speakers=["坐席", "客户"])
    assert [e["speaker"] for e in result["entities"] if e["label"] == "X"] == ["坐席", "客户"]


def test_a_masked_request_is_independent_of_others(model, monkeypatch):
    rules = PartialSchema.parse({"types": {"ID": {"patterns": [r"(?<=户号)\d+"]}}}, source="")
    bodies = [{"texts": [text], "mask": ["ID"]} for text in ("户号7788990", "共7788990")]

    (masked, other), _ = send_together(monkeypatch, model.with_rules(rules), bodies)

    assert masked.json()["results"][0]["text"] == "户号[ID]" and "7788" not in masked.text
    assert other.json()["results"][0]["text"] == "共7788990"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "Invalid JSON"),
        ('{"texts": ["查电费"]}'.encode("gbk"), 422, "UTF-8"),
        (b'{"texts": ["\\ud83d"]}', 422, "Invalid JSON"),
        (b"[" * 5000, 422, "Invalid JSON"),
        ([b" " * 100_000] * 5, 413, "Split it"),
        ({"texts": "a"}, 422, "texts: Input should be a valid array"),
        ({"texts": ["a", None]}, 422, "texts.1"),
        ({"texts": [{"id": 1}]}, 422, "text: Field required"),
        ({"texts": [], "treshold": 1}, 422, "treshold"),
        ({"texts": ["a"], "threshold": 1}, 422, "threshold: Input should be less than 1"),
        ({"texts": ["a"], "types": []}, 422, "types"),
        ({"texts": ["a"], "types": [" "]}, 422, "types.0"),
        ({"texts": ["a"], "types": ["类" * 51]}, 422, "at most 50 characters"),
        ({"texts": ["a"], "types": list(map(str, range(51)))}, 422, "at most 50 items"),
        ({"texts": ["a"], "types": ["银行"]}, 422, "pre-trained weights"),
        ({"texts": ["a"], "mask": ["FE"]}, 422, "'FEE'"),
        ({"texts": ["电" * 101]}, 413, "100 characters"),
        ({"texts": [{"text": "电" * 101}]}, 413, "100 characters"),
        ({"texts": [""] * 1001}, 413, "1,000 texts"),
    ],
    ids=range(19),
)
def test_a_bad_request_gets_its_cause(client, body, status, cause):
    response = client.post("/predict", content=json.dumps(body) if isinstance(body, dict) else body)
    assert response.status_code == status and cause in response.json()["detail"]


def test_the_key_or_the_host_authorizes_a_request(model, client):
    for host, status in ("rebound.example", 403), ("re_bound.example:80", 403), ("[::1]:80", 200):
        assert client.get("/types", headers={"Host": host}).status_code == status
    with run_app(create_app(model, api_key="secret")) as url:
        for header, status in [("", 401), ("Bearer wrong", 401), ("Bearer secret", 200)]:
            keyed = create_client(url, headers={"Authorization": header, "Host": "ner.example"})
            assert predict(keyed).status_code == keyed.get("/types").status_code == status
            assert keyed.get("/health").is_success


def test_another_address_needs_a_key(cli, monkeypatch):
    monkeypatch.delenv("TPNER_API_KEY", raising=False)
    status, _, error = cli("serve", "--host", "0.0.0.0", "--model", "missing")
    assert status == 1 and "needs an API key" in error


def test_queued_requests_share_a_batch_and_the_excess_is_rejected(model, monkeypatch, caplog):
    # Each request costs 8 of a capacity of 40, so four fit behind the blocked one.
    bodies = [{"texts": [text]} for text in ["炸电表", *["查电费"] * 5]]

    responses, batch_sizes = send_together(monkeypatch, model, bodies, max_characters=20)

    assert [response.status_code for response in responses] == [500, 200, 200, 200, 503, 503]
    assert batch_sizes[0] == 4
    assert "ValueError" in caplog.text and "炸" not in caplog.text + responses[0].text


def test_a_pattern_timeout_fails_only_its_own_request(model, monkeypatch):
    monkeypatch.setattr("tpner.templates.rules.PATTERN_TIMEOUT_SECONDS", 0.1)
    rules = PartialSchema.parse({"types": {"SUM": {"patterns": [r"(\d|\d\d)+元"]}}}, source="")
    bodies = [{"texts": [text]} for text in ("5元", "1" * 60 + " 元", "8元")]

    (before, failed, after), _ = send_together(monkeypatch, model.with_rules(rules), bodies)

    assert failed.status_code == 422 and r"(\d|\d\d)+元" in failed.json()["detail"]
    for response in before, after:
        assert response.json()["results"][0]["entities"][0]["label"] == "SUM"


def test_shutdown_finishes_requests_in_progress_and_drops_stalled_ones(
    model_directory, monkeypatch
):
    monkeypatch.setenv("WEB_CONCURRENCY", "2")
    body = '{"texts": ["secret查电费"]}'.encode()
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with run_command("serve", "--model", model_directory) as (process, url):
        address = "127.0.0.1", int(url.rpartition(":")[2])
        slow, stalled_body, stalled_head = (socket.create_connection(address, 60) for _ in range(3))
        with slow, stalled_body, stalled_head:
            slow.sendall(head + body[:5])
            stalled_body.sendall(head + body[:5])
            stalled_head.sendall(head[:30])
            assert is_listening(url)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(url))
            slow.sendall(body[5:])
            log = process.communicate(timeout=60)[0]
            assert "secret查电费".encode() in slow.makefile("rb").read()
            assert stalled_body.recv(12) == b"HTTP/1.1 408"
    assert b"127.0.0.1" in log and b"secret" not in log and b"Traceback" not in log
