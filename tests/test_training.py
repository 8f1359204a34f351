import pytest
import torch
from samples import FAST, POWER, build_record, list_entity_keys

import tpner
from tpner.config import parse_assignments
from tpner.errors import ConfigError, DataError
from tpner.lda.topics import TopicWord
from tpner.methods.span.objective import SpanObjective
from tpner.nn.torch_backend import TorchBackend
from tpner.records import Entity, Record


def list_scores(model):
    return [entity.score for record in model.predict(POWER) for entity in record.entities]


@pytest.mark.parametrize("precision", ["full", "auto"])
def test_the_seed_decides_the_model(tiny_bert, precision):
    settings = FAST | {"max_steps": 25, "threshold": 1e-12, "precision": precision}
    first, again, other = (
        list_scores(
            tpner.train(POWER, backbone=tiny_bert, settings=settings, seed=seed, device="cpu")
        )
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_dev_set_keeps_the_best_epoch(tiny_bert):
    """These dev labels contradict the training ones, so late epochs get them wrong."""
    dev = [build_record("查电费", ("查", "FEE")), *POWER[1:3]]
    history = []

    def get_weights(model):
        return model.recognizer.heads.weight.tolist()

    model = tpner.train(
        POWER,
        backbone=tiny_bert,
        settings=FAST | {"max_steps": 90, "threshold": 0.01},
        dev=dev,
        on_epoch=lambda model, _: history.append(
            (tpner.score(model.predict(dev), dev).overall.f1, get_weights(model))
        ),
    )
    best = max(f1 for f1, _ in history)
    assert get_weights(model) == [weights for f1, weights in history if f1 == best][-1]


def test_a_model_that_predicts_nothing_is_kept_with_a_warning(tiny_bert, tmp_path, caplog):
    tpner.train(POWER[:5], backbone=tiny_bert, settings={"max_steps": 1}).save(tmp_path)
    assert "predicts nothing" in caplog.text
    assert (tmp_path / "model.json").is_file()


def test_long_text_is_learned_and_read_to_its_end(tiny_bert):
    record = build_record("嗯" * 1100 + "电表坏了", ("电表", "DEV"))
    model = tpner.train([record], backbone=tiny_bert, settings=FAST | {"max_steps": 200})
    assert list_entity_keys(model.predict([record])[0]) == [(1100, 1102, "DEV")]


def test_gold_spans_beyond_the_cap_are_misses(tiny_bert, caplog):
    model = tpner.train(POWER, backbone=tiny_bert, settings=FAST | {"max_width": 6})
    result = tpner.evaluate(model, POWER)
    assert "1 mentions are over max_width=6" in caplog.text
    assert (result.unreachable, result.per_type["ADDR"].gold, result.per_type["ADDR"].correct) == (
        1,
        1,
        0,
    )


def test_chosen_topic_words_replace_mined_ones(tiny_bert):
    topics = {"FEE": [TopicWord(word="渠道")]}
    model = tpner.train(POWER, backbone=tiny_bert, topics=topics, settings={"max_steps": 1})
    prompts = model.recognizer.prompts.positive
    assert [prompt.format_text("电费") for prompt in prompts["FEE"]] == [
        "电费是一个fee类型的实体，与渠道相关"
    ]
    assert "电表" in [prompt.topic for prompt in prompts["DEV"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "tpnr"}, "Did you mean 'tpner'"),
        ({"settings": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"settings": {"lda": {"passes": 0}}}, "lda.passes"),
        ({"topics": {"FEES": []}}, "Unknown type 'FEES'"),
        ({"settings": {"learning_rate": 1e-3}}, "no effect with adapter_rank=16"),
        ({"device": "abacus"}, "Cannot use device"),
    ],
)
def test_wrong_options_are_refused(tiny_bert, options, cause):
    with pytest.raises(ConfigError, match=cause):
        tpner.train(POWER, backbone=tiny_bert, **options)


@pytest.mark.parametrize(
    ("records", "cause"), [([], "no labelled"), ([Record("查电费")], "has an entity")]
)
def test_data_without_entities_is_refused(tiny_bert, records, cause):
    with pytest.raises(DataError, match=cause):
        tpner.train(records, backbone=tiny_bert)


def test_running_out_of_gpu_memory_is_reported(tiny_bert, model_directory, monkeypatch):
    def exhaust_memory(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(SpanObjective, "forward", exhaust_memory)
    with pytest.raises(ConfigError, match=r"while training\. Lower batch_size"):
        tpner.train(POWER, backbone=tiny_bert)
    monkeypatch.setattr(TorchBackend, "to", exhaust_memory)
    with pytest.raises(ConfigError, match="out of memory while loading"):
        tpner.load(model_directory, full_precision=True)


def test_nested_entities_are_learned_and_survive_saving(tiny_bert, tmp_path):
    records = [Record("办理电表过户", (Entity(2, 6, "BIZ"), Entity(2, 4, "DEV"))), *POWER[:3]]
    tpner.train(records, backbone=tiny_bert, settings=FAST).save(tmp_path)
    results = tpner.load(tmp_path).predict(records, explain=True)
    assert list(map(list_entity_keys, results)) == list(map(list_entity_keys, records))


def test_a_file_teaches_nothing_about_types_that_it_lacks(cli, tiny_bert, tmp_path):
    """Only the new file labels 电表, which the old file has far more often."""
    old = [
        build_record(f"电表{end}查电费", ("电费", "FEE"))
        for end in ("坏了", "开关", "都坏了", "停电")
    ]
    tpner.write(old, tmp_path / "old.jsonl")
    tpner.write([build_record("电表坏了查电费", ("电表", "DEV"))], tmp_path / "new.jsonl")
    settings = [part for item in FAST.items() for part in ("--set", "{}={}".format(*item))]
    arguments = ["train", tmp_path / "old.jsonl", tmp_path / "new.jsonl", "--backbone", tiny_bert]

    def count_devices(*options):
        out = tmp_path / f"model{len(options)}"
        status, _, error = cli(*arguments, *settings, "--out", out, *options)
        assert status == 0 and ("old.jsonl has no mention of DEV" in error) == (not options)
        return sum(e.label == "DEV" for r in tpner.load(out).predict(old[1:]) for e in r.entities)

    assert (count_devices(), count_devices("--all-types-labelled")) == (3, 0)


def test_assignments():
    given = ["epochs=3", "lda.passes=5", "lda.alpha=1e-1", "backbone=a/b", "word_features=false"]
    lda = {"passes": 5, "alpha": 0.1}
    assert parse_assignments(given) == {
        "epochs": 3,
        "lda": lda,
        "backbone": "a/b",
        "word_features": False,
    }
    with pytest.raises(ConfigError, match="key=value"):
        parse_assignments(["epochs"])
