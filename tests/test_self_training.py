"""Learning from unlabelled texts, from another model, and with adapters."""

import json
from random import Random

import pytest
import torch
from samples import FAST, FAST_BY_METHOD, POWER, build_record, list_entity_keys
from torch import nn

import tpner
from tpner.baselines.train_tagger import TaggingObjective
from tpner.errors import ConfigError, DataError, ModelError
from tpner.methods.span.objective import SpanObjective
from tpner.nn.lora import attach_adapters
from tpner.settings import NetworkSettings
from tpner.templates.schema import PartialSchema
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import MASK, tokenize
from tpner.training.label_shift import correct_label_shift

LOGS = [f"{a.text}，{b.text}" for a in POWER for b in POWER]
STUDENT = {"encoder_layers": 1, "learning_rate": 3e-3, "head_learning_rate": 1e-2}
STUDENT |= {"feed_forward_size": 48, "min_steps": 150, "precision": "full"}


@pytest.mark.parametrize(
    ("method", "objective"), [("tpner", SpanObjective), ("bert-crf", TaggingObjective)]
)
def test_unlabelled_texts_are_pseudo_labelled_and_learned_with_noise(
    tiny_bert, monkeypatch, method, objective
):
    seen, forward = [], objective.forward
    monkeypatch.setattr(
        objective, "forward", lambda self, batch: seen.extend(batch) or forward(self, batch)
    )
    settings = FAST_BY_METHOD[method] | {"self_training_texts": 60}
    model = tpner.train(
        POWER, method=method, backbone=tiny_bert, unlabelled=LOGS * 2, settings=settings
    )

    pseudo_labelled = [example for example in seen if example.is_pseudo_labelled]
    forms = [token.form for example in pseudo_labelled for token in example.tokens]
    assert len(pseudo_labelled) == 60
    assert forms.count(MASK) / len(forms) == pytest.approx(0.15, abs=0.04)
    assert any(0.1 < span.score < 0.9 for example in pseudo_labelled for span in example.spans)
    # These texts were neither labelled nor in `LOGS`.
    pairs = [(a, b) for a in POWER[:4] for b in POWER[:4]]
    gold = [
        build_record(f"{a.text}。{b.text}", *((e.text, e.label) for e in a.entities + b.entities))
        for a, b in pairs
    ]
    assert tpner.evaluate(model, gold).overall.f1 > 0.85


def test_pseudo_labels_lean_to_the_type_that_traffic_holds_most():
    tokens = tuple(tokenize("电表"))
    sample = [Example(tokens * 2, (Span(0, 2, label),)) for label in "AB"]
    confident = Example(tokens, (Span(0, 2, "A", 0.9),), is_pseudo_labelled=True)
    ambiguous = Example(
        tokens, (Span(0, 2, "A", 0.3), Span(0, 2, "B", 0.5)), is_pseudo_labelled=True
    )

    first, *_, last = correct_label_shift([confident] * 20 + [ambiguous], sample)

    assert first.spans[0].score == pytest.approx(0.9)
    a, b = (span.score for span in last.spans)
    assert a + b == pytest.approx(0.8) and a > 0.7


def test_doubtful_pseudo_labels_fade_where_entities_are_sparse():
    tokens = tuple(tokenize("电表"))
    sample = [Example(tokens, (Span(0, 2, "A"),))] * 10
    spans = [(Span(0, 2, "A", 0.999),), (Span(0, 2, "A", 0.4),), *[()] * 18]

    confident, doubtful, *_ = correct_label_shift([Example(tokens, s) for s in spans] * 5, sample)

    assert confident.spans[0].score > 0.9 and doubtful.spans[0].score < 0.2


def test_example_mentions_are_learned(tiny_bert):
    schema = PartialSchema.parse({"types": {"FEE": {}, "DEV": {"examples": ["线路"]}}}, source="")
    records = [*POWER[:2], build_record("好的坏了"), build_record("申请坏了")]
    model = tpner.train(records, backbone=tiny_bert, schema=schema, settings=FAST)
    assert list_entity_keys(model.predict(["线路坏了"])[0]) == [(0, 2, "DEV")]


def test_adapters_merge_into_what_they_computed():
    torch.manual_seed(0)
    layers = [nn.Sequential(nn.Linear(6, 6)).requires_grad_(trained) for trained in (False, True)]
    network, rows = nn.Sequential(*layers), torch.randn(3, 6)
    before = network(rows)
    with attach_adapters(layers, NetworkSettings(adapter_rank=2, precision="full"), scale=0.5):
        network.eval()
        torch.testing.assert_close(network(rows), before)
        assert [tuple(p.shape) for p in network.parameters()] == [(2, 6), (6, 2)]
        for parameter in network.parameters():
            nn.init.normal_(parameter)
        during = network(rows)
    assert isinstance(layers[1][0], nn.Linear) and not torch.allclose(during, before)
    torch.testing.assert_close(network(rows), during)


def test_a_model_can_be_saved_during_training(tiny_bert, tmp_path):
    seen = []

    def keep(model, _):
        model.save(tmp_path, overwrite=True)
        seen[:] = [e.score for r in model.with_threshold(0.01).predict(POWER) for e in r.entities]

    tpner.train(POWER, backbone=tiny_bert, settings=FAST | {"max_steps": 60}, on_epoch=keep)
    loaded = tpner.load(tmp_path).with_threshold(0.01).predict(POWER)
    assert seen and [e.score for r in loaded for e in r.entities] == pytest.approx(seen, abs=1e-4)


def test_a_trained_model_as_backbone_keeps_its_types(model_directory):
    records = [build_record("办理过户手续", ("手续", "THING"))]
    model = tpner.train(records, backbone=model_directory, settings=FAST)
    assert list_entity_keys(model.predict(records)[0]) == [(2, 4, "BIZ"), (4, 6, "THING")]
    assert list_entity_keys(model.predict(["查电费"])[0]) == [(1, 3, "FEE")]


def test_a_tagger_on_a_trained_model_says_what_is_lost(model_directory, caplog):
    tpner.train(POWER[:2], method="bert", backbone=model_directory, settings={"max_steps": 1})
    assert "will not find ADDR, BIZ, CHANNEL, MONTH, YEAR, which" in caplog.text


def test_a_student_is_an_ordinary_smaller_model(cli, model, model_directory, tmp_path):
    rng = Random(0)
    texts = ["，".join(r.text for r in rng.choices(POWER, k=rng.randint(1, 3))) for _ in range(300)]
    (tmp_path / "logs.txt").write_text("\n".join(texts), encoding="utf-8")
    changes = [part for key, value in STUDENT.items() for part in ("--set", f"{key}={value}")]
    out = tmp_path / "student"

    status, printed, _ = cli(
        "distill",
        tmp_path / "logs.txt",
        "--model",
        model_directory,
        "--out",
        out,
        "--json",
        *changes,
    )

    student = tpner.load(out)
    report = json.loads(printed)
    assert status == 0 and report == student.manifest.distillation.model_dump()
    assert report["learned_texts"] + report["held_out_texts"] == len(set(texts))
    assert tpner.score(student.predict(texts), model.predict(texts)).overall.f1 > 0.7
    layers = json.loads((out / "bart/config.json").read_bytes())
    assert [layers[k] for k in ("encoder_layers", "decoder_layers", "encoder_ffn_dim")] == [
        1,
        0,
        48,
    ]
    explained = [e for r in student.predict(texts[:5], explain=True) for e in r.entities]
    assert explained and all(entity.explanation.prompts == () for entity in explained)
    exact = tpner.load(out, full_precision=True)
    assert tpner.score(student.predict(texts), exact.predict(texts)).overall.f1 > 0.9
    with pytest.raises(ModelError, match="has no decoder"):
        tpner.train(POWER, backbone=out)


def test_what_cannot_be_distilled_is_refused(model):
    with pytest.raises(DataError, match="only 1 distinct"):
        tpner.distill(model, ["查电费"] * 100)
    with pytest.raises(ConfigError, match="--method tpner"):
        tpner.distill(tpner.train(POWER, method="crf"), LOGS)
