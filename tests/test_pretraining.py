"""`tpner pretrain`, its episodes, and the weights that the package ships."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest
from samples import FAST_GENERATIVE, NAMED, POWER, list_entity_keys

import tpner
from tpner.bundled import CORPUS_DIRECTORY, power_set
from tpner.errors import ConfigError, ModelError
from tpner.export import shipped
from tpner.registry import resolve_settings
from tpner.templates.schema import PartialSchema, complete_schema
from tpner.text.tokens import detokenize_text
from tpner.training.checkpoint import Checkpoint
from tpner.training.corpus import Task, read_corpus
from tpner.training.episodes import EpisodeSampler, EpisodeSettings, prepare_task

TASK = """[[tasks]]
texts = '''
查[电费|费用]
[电表|设备]坏了
好的谢谢
'''
types = { "费用" = "交的费" }
"""


def test_an_interrupted_run_resumes_to_the_same_weights(cli, tiny_bert, tmp_path, monkeypatch):
    (tmp_path / "tasks.toml").write_text(TASK, "utf-8")
    tpner.write(NAMED, tmp_path / "task.jsonl")
    corpus = [tmp_path / "tasks.toml", tmp_path / "task.jsonl"]
    arguments = ["pretrain", *corpus, "--backbone", tiny_bert, "--set", "max_steps=6", "--out"]
    monkeypatch.setattr("tpner.training.pretraining.CHECKPOINT_STEPS", 4)
    assert cli(*arguments, tmp_path / "whole")[0] == 0
    save = Checkpoint.save

    def save_and_interrupt(*values):
        save(*values)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_interrupt)
        assert cli(*arguments, tmp_path / "resumed")[0] != 0
    assert "other data, settings or seed" in cli(*arguments, tmp_path / "resumed", "--seed", 1)[2]
    status, _, error = cli(*arguments, tmp_path / "resumed")

    assert status == 0 and "Resuming from step 4" in error
    assert not list(tmp_path.glob("*checkpoint*"))
    for name in "bart/model.safetensors", "type_encoder.safetensors", "pointer.safetensors":
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()
    assert "no types yet" in cli("predict", "查电费", "--model", tmp_path / "whole")[2]


def test_the_papers_form_is_pretrained_and_answers_from_names(tiny_bert, tmp_path):
    settings = FAST_GENERATIVE | {"max_steps": 300, "batch_size": 1, "negative_ratio": 3}
    settings |= {"topic_words": 0, "template_count": 1, "episodes": {"type_drop_rate": 0}}
    tasks = [Task(records=NAMED[:2])]
    tpner.pretrain(tasks, method="tpner-paper", backbone=tiny_bert, settings=settings).save(
        tmp_path
    )
    settings = {"max_steps": 1, "topic_words": 0, "template_count": 1}
    model = tpner.train(NAMED[:2], method="tpner-paper", backbone=tmp_path, settings=settings)
    assert list(map(list_entity_keys, model.predict(NAMED[:2]))) == list(
        map(list_entity_keys, NAMED[:2])
    )
    with pytest.raises(ConfigError, match="no prompts to pre-train"):
        tpner.pretrain(tasks, method="bert")


def test_support_is_of_the_right_type_and_never_the_texts_own_strings():
    schema = complete_schema(PartialSchema(), (), "zh")
    settings = resolve_settings("tpner", {"mask_rate": 0})
    sampler = EpisodeSampler(
        tasks=[prepare_task(Task(records=POWER), schema, settings, 0)],
        schema=schema,
        settings=settings,
        episode_settings=EpisodeSettings(),
    )
    pair_count = 0
    for episode in sampler.sample_episodes(20, Random(0)):
        mentions = [
            (text, span.label, detokenize_text(example.tokens[span.start : span.end]))
            for text, example in enumerate(episode.examples)
            for span in example.spans
        ]
        for text, type_id, index in zip(*episode.support.nonzero(), strict=True):
            assert mentions[index][1] == episode.schema.labels[type_id]
            assert mentions[index][2] not in [m[2] for m in mentions if m[0] == text]
            pair_count += 1
    assert pair_count > 100


def test_every_task_of_the_bundled_corpus_lists_its_labels():
    tasks = read_corpus([CORPUS_DIRECTORY])
    assert len(tasks) > 1000
    for task in tasks:
        labels = {entity.label for record in task.records for entity in record.entities}
        assert labels and labels <= (task.descriptions.keys() or labels)


def test_packed_weights_are_merged_once_and_predict_like_their_source(
    pretrained_directory, tiny_bert, tiny_chinese_bart, tmp_path, monkeypatch, caplog
):
    script = Path(__file__).parents[1] / "experiments" / "pack_weights.py"
    arguments = [pretrained_directory, "--base", tiny_bert, "--out", tmp_path / "chinese"]
    subprocess.run([sys.executable, script, *arguments], check=True)
    monkeypatch.setattr(shipped, "WEIGHTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(shipped, "_BASE_FINGERPRINT", shipped.compute_weight_fingerprint(tiny_bert))
    monkeypatch.setenv("TPNER_CACHE", str(tmp_path / "cache"))
    caplog.set_level("INFO", "tpner")
    with pytest.raises(ModelError, match="shipped weights adapt"):
        tpner.from_types(["费用"], backbone=tiny_chinese_bart)

    with ThreadPoolExecutor(2) as pool:
        models = list(
            pool.map(lambda _: tpner.from_types(["费用", "设备"], backbone=tiny_bert), "ab")
        )

    expected = tpner.from_types(["费用", "设备"], pretrained=pretrained_directory).predict(NAMED)
    assert caplog.text.count("Merging") == 1 and any(record.entities for record in expected)
    assert list(map(list_entity_keys, models[1].predict(NAMED))) == list(
        map(list_entity_keys, expected)
    )
    assert tpner.train(NAMED, backbone=tiny_bert, settings={"max_steps": 1}).can_add_types


def test_the_shipped_weights_fit_their_budget():
    files = list(shipped.WEIGHTS_DIRECTORY.rglob("*.safetensors"))
    assert files and sum(file.stat().st_size for file in files) <= 24_000_000


@pytest.mark.hub
def test_the_real_shipped_weights(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TPNER_CACHE", str(tmp_path))
    for arguments, expected in [
        (["复电手续如何申请?"], [("复电", "业务需求")]),
        (["招行的年费太高了", "--types", "银行,费用"], [("招行", "银行"), ("年费", "费用")]),
    ]:
        entities = json.loads(cli("predict", *arguments)[1])["entities"]
        assert [(entity["text"], entity["label"]) for entity in entities] == expected
    model = tpner.load(shipped.build_shipped_model("power"))
    assert tpner.evaluate(model, power_set("dev")).overall.f1 > 0.78
    shutil.rmtree(tmp_path)  # It holds a gigabyte.
