"""Predicting, saving and loading, with a tiny `tpner` fitted to the sample sentences."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import FAST, POWER, build_record, list_entity_keys

import tpner
from tpner.errors import DataError
from tpner.records import MAX_CHARACTERS, Record
from tpner.text.spans import Span


def assert_same(actual, expected):
    assert list(map(list_entity_keys, actual)) == list(map(list_entity_keys, expected))
    actual_scores, expected_scores = (
        [e.score for r in rows for e in r.entities] for rows in (actual, expected)
    )
    assert actual_scores == pytest.approx(expected_scores, abs=1e-4)


@pytest.mark.parametrize("record", POWER, ids=range(len(POWER)))
def test_finds_what_it_was_fitted_to(model, record):
    assert list_entity_keys(model.predict([record.text])[0]) == list_entity_keys(record)


@pytest.mark.parametrize(
    ("text", "surfaces"),
    [
        ("電錶壞了", ["電錶"]),
        ("ＡＰＰ上查１０ｋＶ線路", ["ＡＰＰ", "１０ｋＶ線路"]),
        ("\ufeff 查电\u200b费\r\n", ["电\u200b费"]),
        ("", []),
        (" \u200b", []),
    ],
)
def test_entities_are_in_the_users_own_characters(model, text, surfaces):
    (record,) = model.predict([text])
    assert record.text == text
    assert [text[e.start : e.end] for e in record.entities] == surfaces


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text(st.characters(exclude_categories=())) | st.sampled_from(["电费", "电表坏了"]))
)
def test_any_text_yields_slices_of_itself(model, parts):
    text = "".join(parts)
    done = 0
    for entity in model.predict([text])[0].entities:
        assert done <= entity.start < entity.end <= len(text)
        assert entity.text == text[entity.start : entity.end]
        assert 0 < entity.score <= 1
        done = entity.end


@pytest.mark.parametrize("seed", range(3))
def test_batch_order_and_threads_change_nothing(model, seed):
    rng = Random(seed)
    texts = [
        "".join(r.text for r in rng.choices(POWER, k=rng.choice([1, 1, 2, 30]))) for _ in range(24)
    ]
    alone = [model.predict([text])[0] for text in texts]
    assert any(record.entities for record in alone)
    assert_same(model.predict(texts), alone)
    assert_same(model.predict(texts[::-1])[::-1], alone)
    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(lambda text: model.predict([text])[0], texts)), alone)


class Runs:
    """Finds each run of 电, so at a window's edge it reports a fragment, with a higher score."""

    def predict_spans(self, texts, min_score):
        import re

        lines = ["".join(token.form for token in tokens) for tokens in texts]
        return [
            [Span(*m.span(), "DEV", 0.9 + 0.1 / len(m[0])) for m in re.finditer("电+", s)]
            for s in lines
        ]


@pytest.mark.parametrize("seed", range(5))
def test_no_entity_is_split_or_doubled_at_a_windows_edge(model, seed):
    rng, text, expected = Random(seed), "", []
    for _ in range(300):
        text += "嗯" * rng.randrange(1, 9)
        expected.append((len(text), len(text) + rng.randrange(1, 23), "DEV"))
        text = text.ljust(expected[-1][1], "电")
    assert list_entity_keys(replace(model, recognizer=Runs()).predict([text])[0]) == expected


def test_fields_pass_through(model):
    (record,) = model.predict([Record("查电费", fields={"id": "007"})])
    row = record.to_dict()
    assert 0.3 < row["entities"][0].pop("score") <= 1
    entity = {
        "start": 1,
        "end": 3,
        "label": "FEE",
        "text": "电费",
        "value": "电费",
        "negated": False,
    }
    assert row == {"id": "007", "text": "查电费", "entities": [entity]}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [("查电费", "list of texts"), (["a", None], "Text 2"), (["a" * (MAX_CHARACTERS + 1)], "limit")],
    ids=["string", "none", "huge"],
)
def test_bad_texts_are_refused(model, texts, cause):
    with pytest.raises(DataError, match=cause):
        model.predict(texts)


def test_explanation_adds_up_to_the_score(model):
    import math

    (entity,) = model.predict(["复电手续如何申请?"], explain=True)[0].entities
    explanation = entity.explanation
    assert model.manifest.calibration.to_probability(math.exp(explanation.total)) == pytest.approx(
        entity.score
    )
    assert explanation.total > explanation.floor
    assert explanation.prompts[0].text.startswith("复电是一个biz类型的实体，与")
    assert len({prompt.label for prompt in explanation.prompts} - {None}) > 1


def test_loading_changes_nothing(model, model_directory):
    assert_same(tpner.load(model_directory, device="cpu").predict(POWER), model.predict(POWER))
    assert {path.suffix for path in model_directory.rglob("*.*")} == {
        ".json",
        ".safetensors",
        ".onnx",
        ".bin",
    }


def test_a_moved_directory_works_offline_in_an_ascii_locale(model_directory, tmp_path):
    moved = shutil.copytree(model_directory, tmp_path / "moved")
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "tpner", "predict", "--model", moved],
        input="查电费\n".encode(),
        env=os.environ | offline | ascii_locale,
        capture_output=True,
        check=True,
    )
    assert [e["text"] for e in json.loads(done.stdout)["entities"]] == ["电费"]


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("schema.json", lambda schema: schema["types"]["FEE"].update(wording="费用")),
        ("topics.json", lambda topics: topics.update(FEE=["渠道"])),
    ],
)
def test_editing_wording_or_topic_words_changes_scores(
    model, model_directory, tmp_path, caplog, file, edit
):
    directory = shutil.copytree(model_directory, tmp_path / "edited")
    for name, change in (
        (file, edit),
        ("model.json", lambda m: m["settings"].update(threshold=1e-9)),
    ):
        values = json.loads((directory / name).read_bytes())
        change(values)
        (directory / name).write_text(json.dumps(values))

    before = model.predict(["查电费"])[0].entities[0]
    after = tpner.load(directory).predict(["查电费"])[0].entities

    assert "edited after training" in caplog.text
    assert all(e.score < before.score - 0.05 for e in after) and after


@pytest.mark.parametrize("emoji", ["😡", "👍🏽", "❤️", "🇨🇳"])
def test_an_emoji_beside_an_entity_changes_nothing(model, emoji):
    for record in POWER:
        for entity in record.entities:
            for index in entity.start, entity.end:
                (result,) = model.predict([record.text[:index] + emoji + record.text[index:]])
                assert [e.text for e in result.entities] == [e.text for e in record.entities]


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\u2028", "😡"])
def test_no_entity_crosses_a_line_break_or_an_emoji(model, separator):
    (record,) = replace(model, recognizer=Runs()).predict([f"查电电{separator}电"])
    assert [entity.text for entity in record.entities] == ["电电", "电"]


def test_mentions_with_emoji_and_line_breaks_are_learned_if_labelled(tiny_bert):
    records = [
        build_record("好的😡坏了", ("😡", "MOOD")),
        build_record("查电\n费", ("电\n费", "FEE")),
    ]
    model = tpner.train(records, backbone=tiny_bert, settings=FAST | {"max_steps": 100})
    assert list(map(list_entity_keys, model.predict(records))) == list(
        map(list_entity_keys, records)
    )


def test_a_repeated_text_is_predicted_once(model):
    counts = []

    class Counting(Runs):
        def predict_spans(self, texts, min_score):
            counts.append(len(texts))
            return super().predict_spans(texts, min_score)

    records = [Record("查电" if n % 2 else "电", fields={"id": n}) for n in range(5000)]
    results = replace(model, recognizer=Counting()).predict(records)
    assert sum(counts) == 2
    assert [(r.fields["id"], r.entities[0].start) for r in results] == [
        (n, n % 2) for n in range(5000)
    ]
