"""The prefix-tree scorer and its bounds, against one prompt at a time."""

import math
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from oracles import (
    compute_stock_log_likelihood,
    enumerate_marginals,
    reload_in_torch,
    select_best_first,
)
from samples import ENGLISH, FAST_BY_METHOD, FAST_GENERATIVE, POWER, list_entity_keys

import tpner
from tpner.inference.prefix_tree import PromptTrie, Query, pack_queries
from tpner.methods.generative.decoding import build_query
from tpner.methods.generative.recognizer import score_queries
from tpner.methods.span.enumerator import score_spans
from tpner.templates.schema import PartialSchema
from tpner.text.tokens import tokenize

BACKBONES = ["tiny_bert", "tiny_chinese_bart", "tiny_english_bart"]
MIN_SCORE = 0.002
SHORT = [POWER[i] for i in (0, 1, 2, 3, 8, 9)]


@cache
def train_partly(method, backbone):
    """Train just enough that prompts are close rivals, which is hardest on the bounds."""
    records = ENGLISH if "english" in backbone.name else SHORT
    settings = FAST_BY_METHOD[method] | {"max_steps": 80, "template_count": 3, "max_width": 3}
    model = tpner.train(records, method=method, backbone=backbone, settings=settings, device="cpu")
    recognizer = reload_in_torch(model).recognizer
    if method == "tpner":  # These are zero unless the model was pre-trained.
        rng = np.random.default_rng(0)
        recognizer.heads.context[:] = rng.normal(scale=0.05, size=recognizer.heads.context.shape)
        recognizer.heads.prompt_offset[:] = -rng.random(len(recognizer.heads.weight))
    return recognizer, [tokenize(record.text) for record in records[:3]]


def list_spans(tokens):
    return [(a, b) for a in range(len(tokens)) for b in range(a + 1, min(a + 3, len(tokens)) + 1)]


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("method", ["tpner", "tpner-paper"])
def test_tree_scores_equal_the_stock_forward(request, monkeypatch, method, backbone):
    recognizer, texts = train_partly(method, request.getfixturevalue(backbone))
    backend, positive = recognizer.backend, list(recognizer.prompts.positive.values())
    spans = [(0, 1), (0, 2), (1, 3)]
    candidates = list(product(range(len(texts)), spans, range(len(positive))))
    requests = [(t, a, b, p) for t, (a, b), type_id in candidates for p in positive[type_id]]
    expected = [
        compute_stock_log_likelihood(recognizer, texts[t], p, a, b) for t, a, b, p in requests
    ]

    monkeypatch.setattr("tpner.nn.prompt_decoder._VOCABULARY_BLOCK", 50)
    for budget in 2, 100, 100_000:
        monkeypatch.setattr(backend, "node_budget", budget)
        encoding, encode = backend.encode_texts(texts), backend.subwords.encode_tokens
        if method == "tpner":
            roots = np.array([(text, *span, type_id) for text, span, type_id in candidates])
            actual = recognizer.scorer.score_prompts(encoding, roots)
        else:
            queries = [build_query(t, encode(texts[t])[a:b], p.ids) for t, a, b, p in requests]
            actual = score_queries(backend, encoding, queries)
        assert actual.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_bound_drops_nothing_above_the_threshold(request, backbone):
    recognizer, texts = train_partly("tpner", request.getfixturevalue(backbone))
    heads, weight = recognizer.scorer.heads, recognizer.settings.template_weight
    results = recognizer.predict_spans(texts[:2], MIN_SCORE)
    assert any(results)

    for tokens, actual in zip(texts[:2], results, strict=True):
        scores = score_spans([tokens], recognizer.backend.encode_texts([tokens], heads), heads)
        probabilities, _ = enumerate_marginals(scores[0].detach().double().numpy(), len(tokens))
        expected = {}
        for start, end in list_spans(tokens):
            for type_id, (label, prompts) in enumerate(recognizer.prompts.positive.items()):
                values = [
                    compute_stock_log_likelihood(recognizer, tokens, p, start, end) for p in prompts
                ]
                term = min(0, np.logaddexp.reduce(values) - recognizer.heads.prompt_offset[type_id])
                score = probabilities[start, end - start - 1, type_id] * math.exp(weight * term)
                if score >= MIN_SCORE:
                    expected[start, end, label] = score
        assert {span[:3]: span.score for span in actual} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_bound_drops_nothing_that_beats_its_negative(request, backbone):
    directory = request.getfixturevalue(backbone)
    records = ENGLISH if "english" in directory.name else SHORT
    settings = FAST_GENERATIVE | {
        "topic_words": 2,
        "template_count": 2,
        "negative_ratio": 0.5,
        "max_width": 3,
    }
    model = tpner.train(
        records, method="tpner-paper", backbone=directory, settings=settings, device="cpu"
    )
    recognizer, texts = model.recognizer, [tokenize(record.text) for record in records[:3]]
    *positive, negative = recognizer.prompts.list_prompts()
    results = recognizer.predict_spans(texts, 0)
    assert any(results)

    for tokens, actual in zip(texts, results, strict=True):
        passing = []
        for start, end in list_spans(tokens):
            best, label = max(
                (compute_stock_log_likelihood(recognizer, tokens, p, start, end), p.label)
                for p in positive
            )
            lead = best - compute_stock_log_likelihood(recognizer, tokens, negative, start, end)
            if lead > 0:
                passing.append((best, start, end, label, 1 / (1 + math.exp(-lead))))
        expected = select_best_first(passing)
        assert [span[:3] for span in actual] == [span[1:4] for span in expected]
        assert [span.score for span in actual] == pytest.approx([s[4] for s in expected], abs=1e-4)


def test_a_shared_prefix_is_read_once_within_a_text():
    queries = [Query(0, (5, 6, 7)), Query(0, (5, 6, 8)), Query(0, (5, 9, 7)), Query(1, (5, 6))]
    (trees,) = pack_queries(queries, start_id=1, budget=100)
    assert trees.ids.tolist() == [1, 5, 6, 9, 1, 5]
    assert trees.depths.tolist() == [0, 1, 2, 2, 0, 1]


@pytest.mark.parametrize("budget", [1, 7, 100])
def test_copied_trees_equal_trees_built_afresh(budget):
    prompts = [[(5, 6, 7), (5, 6, 8), (5, 9)], [(4,)], [(5, 6), (7, 7, 7, 7)]]
    roots = np.array([[t, t, t + 2, type_id] for t, type_id in enumerate([2, 0, 0, 1, 2])])
    batches = list(PromptTrie(prompts, start_id=1).build_batches(roots, budget=budget))

    assert np.concatenate([trees.roots for trees in batches]).tolist() == roots.tolist()
    for trees in batches:
        queries = [Query(root[0], ids) for root in trees.roots.tolist() for ids in prompts[root[3]]]
        (expected,) = pack_queries(queries, start_id=1, budget=100)
        actual = trees._replace(roots=trees.roots[:, :1])
        assert [array.tolist() for array in actual] == [array.tolist() for array in expected]


@pytest.mark.parametrize("method", ["tpner", "tpner-paper"])
def test_each_text_is_encoded_once(tiny_bert, method):
    recognizer, texts = train_partly(method, tiny_bert)
    rows = []
    encoder = recognizer.backend.encoder
    with encoder.register_forward_hook(lambda _, given, __: rows.append(len(given[0].offsets) - 1)):
        recognizer.predict_spans(texts, MIN_SCORE)
    assert sum(rows) == len(texts)


def test_the_decoder_can_overrule_the_enumerator(model):
    """With each type given another's prompts, what the enumerator is sure of is refused."""
    settings, types = model.recognizer.settings, model.schema.types
    strict = replace(
        model.recognizer, settings=settings.model_copy(update={"template_weight": 1.0})
    )
    swapped = types | {"FEE": types["DEV"], "DEV": types["FEE"]}
    confused = replace(strict, schema=model.schema.model_copy(update={"types": swapped}))
    assert strict.predict_spans([tokenize("查电费")], 0.3) != [[]]
    assert confused.predict_spans([tokenize("查电费")], 0.3) == [[]]


def test_wording_of_any_length_and_text_before_the_span(tiny_bert):
    schema = PartialSchema.model_validate(
        {
            "types": {"FEE": {"wording": "费用"}, "DEV": {"wording": "用电业务办理渠道"}},
            "templates": {"positive": ["这个{span}是{label}"], "negative": "那个{span}不是"},
        }
    )
    for method in "tpner", "tpner-paper":
        settings = FAST_BY_METHOD[method] | (
            {"negative_ratio": 3} if method == "tpner-paper" else {}
        )
        model = tpner.train(
            POWER[:2], method=method, backbone=tiny_bert, schema=schema, settings=settings
        )
        results = model.predict(POWER[:2], explain=True)
        assert list(map(list_entity_keys, results)) == list(map(list_entity_keys, POWER[:2]))
        assert "这个电费是费用" in [p.text for p in results[0].entities[0].explanation.prompts]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ["tpner", "tpner-paper"])
def test_gpu_agrees_with_cpu(tiny_bert, tmp_path, method):
    settings = FAST_BY_METHOD[method] | {"precision": "auto"}
    tpner.train(POWER, method=method, backbone=tiny_bert, settings=settings, device="cuda").save(
        tmp_path
    )
    on_gpu, on_cpu = (
        tpner.load(tmp_path, device=d, full_precision=True).predict(POWER) for d in ("cuda", "cpu")
    )
    assert any(record.entities for record in on_cpu)
    assert list(map(list_entity_keys, on_gpu)) == list(map(list_entity_keys, on_cpu))
    gpu, cpu = ([e.score for r in records for e in r.entities] for records in (on_gpu, on_cpu))
    assert gpu == pytest.approx(cpu, abs=0.02)
