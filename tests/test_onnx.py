"""The ONNX graphs against the torch modules, and the CPU path that runs them."""

import json
import shutil
import subprocess
import sys
from random import Random

import numpy as np
import pytest
import torch
from samples import ENGLISH, FAST, POWER, list_entity_keys

import tpner
from tpner.errors import ConfigError, ModelError
from tpner.export.onnx_export import export_graphs
from tpner.export.onnx_graph import quantize_weight
from tpner.inference.onnx_backend import OnnxBackend
from tpner.nn.device import run_on_device
from tpner.text.tokens import tokenize


def collect_scores(model, records):
    results = model.recognizer.predict_spans([tokenize(record.text) for record in records], 1e-3)
    return {(i, *span[:3]): span.score for i, spans in enumerate(results) for span in spans}


@pytest.mark.parametrize(
    "backbone", ["tiny_bert", "tiny_chinese_bart", "tiny_english_bart", "pretrained_directory"]
)
def test_float_graphs_equal_torch(request, backbone, tmp_path):
    records = ENGLISH if "english" in backbone else POWER
    settings = FAST | {"max_steps": 20, "template_count": 2}
    tpner.train(records, backbone=request.getfixturevalue(backbone), settings=settings).save(
        tmp_path
    )
    export_graphs(tmp_path, quantized=False)

    actual, expected = (
        collect_scores(tpner.load(tmp_path, full_precision=f), records) for f in (False, True)
    )
    assert len(expected) > len(records)
    assert actual == pytest.approx(expected, rel=1e-3)


def test_the_cpu_runs_8_bits_that_agree_with_full_precision(model_directory):
    quantized, exact = (
        tpner.load(model_directory, device="cpu", full_precision=f) for f in (False, True)
    )
    check = json.loads((model_directory / "weights.json").read_bytes())["quantization"]
    assert check["passed"] and check["texts"] == 50
    actual, expected = quantized.predict(POWER), exact.predict(POWER)
    assert (
        list(map(list_entity_keys, actual))
        == list(map(list_entity_keys, expected))
        == list(map(list_entity_keys, POWER))
    )
    assert actual != expected


@pytest.mark.parametrize("cores", [1, 3])
def test_neighbours_change_no_bit(model_directory, monkeypatch, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", str(cores))
    model, rng = tpner.load(model_directory, device="cpu").with_threshold(0.02), Random(0)
    texts = ["".join(r.text for r in rng.choices(POWER, k=rng.randint(1, 4))) for _ in range(80)]
    texts += ["电", "电费"]
    alone = [model.predict([text])[0] for text in texts]
    assert sum(len(record.entities) for record in alone) > len(texts)
    assert model.predict(texts) == alone
    assert model.predict(texts[:12]) == alone[:12]


def test_full_precision_is_kept_when_8_bits_disagree(tiny_bert, tmp_path, monkeypatch, caplog):
    def quantize_coarsely(weight):
        levels, scale = quantize_weight(weight)
        return levels // 100 * 100, scale

    monkeypatch.setattr("tpner.export.onnx_graph.quantize_weight", quantize_coarsely)
    tpner.train(POWER, backbone=tiny_bert, settings=FAST | {"max_steps": 100}).save(tmp_path)

    assert "keeping full precision" in caplog.text
    actual, exact = (tpner.load(tmp_path, full_precision=f) for f in (False, True))
    assert isinstance(actual.recognizer.backend, OnnxBackend)
    assert collect_scores(actual, POWER) == pytest.approx(collect_scores(exact, POWER), rel=1e-3)


def test_levels_cannot_saturate_a_16_bit_sum():
    weight = np.random.default_rng(0).normal(size=(200, 64))
    levels, scale = quantize_weight(weight)
    assert 255 * abs(levels.astype(int).reshape(200, 32, 2).sum(axis=2)).max() < 2**15
    assert (abs(levels * scale[:, None] - weight) <= 0.501 * scale[:, None]).all()


@pytest.mark.parametrize("arguments", [["--explain"], ["--types", "费用,新类型"]])
def test_heavy_libraries_stay_unloaded(shipped_weights, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tpner", "predict", "查电费", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "transformers", "jieba", "sklearn", "onnx", "huggingface_hub"}


def test_a_loaded_model_saves_whole_unless_its_directory_changed(model_directory, tmp_path):
    source = shutil.copytree(model_directory, tmp_path / "source")
    loaded = tpner.load(source)
    loaded.save(source, overwrite=True)
    loaded.save(tmp_path / "copy")
    files = [file.relative_to(model_directory) for file in model_directory.rglob("*.*")]
    assert all(
        (tmp_path / "copy" / f).read_bytes() == (model_directory / f).read_bytes() for f in files
    )

    (source / "bart/model.safetensors").write_text("another model's")
    with pytest.raises(ModelError, match="changed since it was loaded"):
        loaded.save(tmp_path / "mixed")


def test_batches_shrink_when_memory_runs_out():
    def count_tokens(batch, capacity):
        if sum(map(len, batch)) > capacity:
            raise torch.OutOfMemoryError
        return [len(tokens) for tokens in batch]

    texts, cpu = [tokenize("电" * n) for n in (3, 1, 9, 4, 4, 2)], torch.device("cpu")
    assert run_on_device(
        texts, lambda b: count_tokens(b, 9), cpu, budget=100, full_precision=True
    ) == [3, 1, 9, 4, 4, 2]
    with pytest.raises(ConfigError, match="out of memory while predicting one text"):
        run_on_device(texts, lambda b: count_tokens(b, 8), cpu, budget=100, full_precision=True)


def test_an_8_bit_export_predicts_the_same_and_takes_new_types(cli, pretrained_directory, tmp_path):
    arguments = ["--model", pretrained_directory, "--types", "费用,设备", "--8-bit"]
    assert cli("export", *arguments, "--out", tmp_path)[0] == 0

    exported = tpner.load(tmp_path)
    expected = tpner.from_types(["费用", "设备"], pretrained=pretrained_directory).predict(POWER)
    assert exported.predict(POWER) == expected and any(record.entities for record in expected)
    assert list_entity_keys(exported.with_types(["业务"]).predict(POWER[2:3])[0]) == [
        (0, 2, "业务")
    ]
    assert not (tmp_path / "bart/model.safetensors").exists()
    with pytest.raises(ModelError, match="--8-bit"):
        tpner.load(tmp_path, full_precision=True)


def test_without_onnx_runtime_torch_predicts_with_one_notice(model_directory):
    script = (
        "import sys, tpner; sys.modules['onnxruntime'] = None\n"
        "for _ in 'ab': print(tpner.load(sys.argv[1]).predict(['查电费'])[0].entities[0].label)"
    )
    command = [sys.executable, "-c", script, model_directory]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout.split(), result.stderr.count("runs in torch")) == (["FEE", "FEE"], 1)
