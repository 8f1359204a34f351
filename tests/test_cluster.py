"""Several processes: training under `accelerate launch`, and prediction on Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import FAST, POWER
from servers import find_free_port

import tpner
from tpner.cluster import predict_dataset
from tpner.errors import ModelError

TRAIN = """
import json, os, pathlib, sys, tpner
from samples import FAST, POWER
from tpner.methods.span.objective import SpanObjective
from tpner.text.tokens import detokenize_text
texts, forward = [], SpanObjective.forward
def record_texts(self, batch):
    texts.extend(detokenize_text(example.tokens) for example in batch)
    return forward(self, batch)
SpanObjective.forward = record_texts
settings = FAST | {"max_steps": 2, "batch_size": 4, "swap_rate": 0}
directory = pathlib.Path(sys.argv[2], os.environ["RANK"])
tpner.train(POWER[:8], backbone=sys.argv[1], settings=settings, device="cpu").save(directory)
(directory / "texts.json").write_text(json.dumps(texts))
"""


def launch_processes(*arguments):
    port = find_free_port()
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    options = [
        "--num_processes",
        "2",
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        port,
    ]
    done = subprocess.run(
        [*launcher, *map(str, [*options, *arguments])],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


def test_two_processes_save_one_model(tiny_bert, tmp_path):
    tpner.write(POWER, tmp_path / "train.jsonl")
    changes = [part for key, value in FAST.items() for part in ("--set", f"{key}={value}")]
    given = [tmp_path / "train.jsonl", "--backbone", tiny_bert, "--device", "cpu", *changes]
    log = launch_processes("-m", "tpner", "train", *given, "--out", tmp_path / "model")
    assert log.count("Saved a tpner model") == 1
    assert tpner.evaluate(tpner.load(tmp_path / "model"), POWER).overall.f1 > 0.9


def test_two_processes_divide_the_texts_and_end_with_the_same_weights(tiny_bert, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    launch_processes(tmp_path / "train.py", tiny_bert, tmp_path)
    first, second = (json.loads((tmp_path / rank / "texts.json").read_bytes()) for rank in "01")
    assert len(first) == len(second) == 4 and len({*first, *second}) == 8
    assert len({(tmp_path / rank / "heads.safetensors").read_bytes() for rank in "01"}) == 1


def test_ray_gives_the_rows_of_a_single_process(model_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on loopback.
    import ray

    texts = ["", None, *(a.text + b.text for a in POWER for b in POWER)]
    rows = [{"id": number, "query": text, "entities": "x"} for number, text in enumerate(texts)]
    expected = [
        {"id": n, "query": text, "input_entities": "x", "entities": record.to_dict()["entities"]}
        for n, (text, record) in enumerate(
            zip(texts, tpner.load(model_directory).predict(t or "" for t in texts), strict=True)
        )
    ]
    with ray.init(address="local", num_cpus=3, include_dashboard=False):
        dataset = ray.data.from_items(rows, override_num_blocks=8)
        with pytest.raises(ModelError, match="no such directory"):
            predict_dataset(dataset, tmp_path / "missing")
        workers = ray.data.ActorPoolStrategy(size=2)
        found = predict_dataset(
            dataset, model_directory, text_column="query", batch_size=2, compute=workers
        )
        assert sorted(found.take_all(), key=lambda row: row["id"]) == expected
