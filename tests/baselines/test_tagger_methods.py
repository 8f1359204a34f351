"""Every named tagger, fitted to a few sentences, through the public interface."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import FAST_TAGGER, POWER, build_record, list_entity_keys

import tpner
from tpner.registry import read_presets

TAGGERS = [name for name, preset in read_presets().items() if "tagger" in preset["family"]]
SMALL = FAST_TAGGER | {"epochs": 1, "min_steps": 350, "hidden_size": 32, "heads": 2, "dropout": 0.1}
# Tiny random networks generalise badly, so they see filler, and the entity at several places.
RECORDS = [
    *POWER,
    *(build_record("嗯" * n + "电表坏了", ("电表", "DEV")) for n in (3, 12, 60, 124)),
]
TEXTS = [*(record.text for record in POWER), "电", "查了电表，没交电费", "☃" * 40 + "办理复电"]


@pytest.fixture(scope="module", params=[*TAGGERS, "crf"])
def tagger(request, tiny_bert, tiny_chinese_bart):
    family = read_presets()[request.param]["family"]
    backbone = tiny_chinese_bart if "paper" in request.param else tiny_bert
    return tpner.train(
        RECORDS,
        method=request.param,
        backbone=backbone if family == "bert-tagger" else None,
        settings={"min_texts": 100} if family == "feature-crf" else SMALL,
        device="cpu",
    )


def assert_same(actual, expected):
    assert list(map(list_entity_keys, actual)) == list(map(list_entity_keys, expected))
    scores = [[e.score for record in each for e in record.entities] for each in (actual, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_learns_its_training_texts(tagger):
    predicted = tagger.predict(POWER)

    assert list(map(list_entity_keys, predicted)) == list(map(list_entity_keys, POWER))
    assert all(0 < e.score <= 1 for record in predicted for e in record.entities)


def test_a_moved_directory_predicts_the_same(tagger, tmp_path):
    tagger.save(tmp_path / "here")
    moved = shutil.move(tmp_path / "here", tmp_path / "there")

    assert_same(tpner.load(moved, device="cpu").predict(TEXTS), tagger.predict(TEXTS))
    assert {path.suffix for path in moved.iterdir()} == {".json", ".safetensors"}


def test_neither_neighbours_nor_threads_change_a_result(tagger):
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda text: tagger.predict([text])[0], TEXTS))

    assert_same(alone, tagger.predict(TEXTS))


def test_finds_an_entity_after_a_long_run_of_filler(tagger):
    (record,) = tagger.predict(["嗯" * 1100 + "电表坏了"])

    assert list_entity_keys(record) == [(1100, 1102, "DEV")]
