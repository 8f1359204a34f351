"""What the settings of the taggers do to training, and the recipes that use them."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from samples import ENGLISH, FAST_TAGGER, POWER, list_entity_keys

import tpner
from tpner.baselines.train_tagger import TaggingObjective
from tpner.errors import ConfigError, ModelError
from tpner.experiments.recipe import read_recipe
from tpner.registry import resolve_settings
from tpner.text.examples import build_examples
from tpner.text.tokens import tokenize

RECIPES = sorted(Path(__file__).parents[2].glob("baselines/*.toml"))
BRIEF = {"epochs": 1, "min_steps": 0, "hidden_size": 16}


def train(method, records=POWER, *, settings=BRIEF, **options):
    return tpner.train(records, method=method, settings=settings, device="cpu", **options)


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_every_run_of_a_recipe_is_distinct_and_trains(path, tiny_bert):
    runs = read_recipe(path).runs
    chosen = [resolve_settings(run.method, run.settings) for run in runs]

    assert len({settings.model_dump_json() for settings in chosen}) == len(runs) > 1
    for run in runs:
        method, changes = run.method, run.settings
        brief = {"min_texts": 0} if method == "crf" else BRIEF
        backbone = tiny_bert if method.startswith(("bert", "cb-brtc")) else None
        model = train(method, settings=changes | brief, backbone=backbone)
        expected = resolve_settings(method, changes | brief).model_dump(
            mode="json", exclude={"backbone"}
        )
        assert model.manifest.settings.items() >= expected.items()
        assert [record.text for record in model.predict(POWER)] == [r.text for r in POWER]
        if method != "crf":
            assert len(model.recognizer.layers) == len(expected["encoder"])
            assert (model.recognizer.decoder.transitions is None) == (expected["decoder"] != "crf")


@pytest.mark.parametrize(("unfreeze_at", "fixed_epochs"), [(0, 0), (0.5, 2), (1, 4)])
def test_the_backbone_is_fixed_until_it_is_unfrozen(unfreeze_at, fixed_epochs, tiny_bert):
    start = load_file(tiny_bert / "model.safetensors")["bert.encoder.layer.1.output.dense.weight"]
    fixed = []

    def watch(model, _):
        weights = model.recognizer.backbone.state_dict()
        (name,) = (name for name in weights if name.endswith("layers.1.fc2.weight"))
        fixed.append(weights[name].equal(start))

    settings = BRIEF | {"epochs": 4, "unfreeze_at": unfreeze_at}
    train("cb-brtc", backbone=tiny_bert, settings=settings, on_epoch=watch)

    assert fixed == [True] * fixed_epochs + [False] * (4 - fixed_epochs)


def test_l2_adds_half_lambda_times_the_squared_weights():
    tagger = train("bilstm-crf").recognizer
    examples = build_examples(POWER)
    weights = [w for name, w in tagger.state_dict().items() if not name.startswith("tables")]

    plain, penalised = (TaggingObjective(tagger, l2=l2)(examples).item() for l2 in (0, 0.5))

    norm = torch.cat([weight.flatten() for weight in weights]).norm().item()
    assert penalised - plain == pytest.approx(0.25 * norm**2, rel=1e-4)


def test_cbow_brings_characters_of_like_company_together():
    texts = [f"{a}{c}{b}" for a, cs, b in [("东", "甲乙", "西"), ("南", "丙丁", "北")] for c in cs]
    filler = ["".join(chr(0x5000 + (7 * i + j) % 300) for j in range(30)) for i in range(100)]
    settings = BRIEF | {"vector_size": 16, "unfreeze_at": 1}

    model = train("bilstm", settings=settings, unlabelled=texts * 200 + filler)

    vectors = model.recognizer.lookups["tokens"]([tokenize("甲乙丙")])[0]
    _, alike, unlike = torch.cosine_similarity(vectors[:1], vectors)
    assert alike > 0.9 > unlike


@pytest.mark.parametrize(("method", "settings"), [("bilstm-cnn-crf", BRIEF), ("crf", {})])
def test_a_seed_fixes_the_model(method, settings, tmp_path):
    saved = []
    for number, seed in enumerate([1, 1, 2]):
        train(method, settings=settings, seed=seed).save(tmp_path / str(number))
        saved.append(next((tmp_path / str(number)).glob("*.safetensors")).read_bytes())

    assert saved[0] == saved[1] != saved[2]


def test_bart_tags_english_and_saves_no_decoder(tiny_english_bart, tmp_path):
    model = train(
        "tpner-paper-no-template", ENGLISH, backbone=tiny_english_bart, settings=FAST_TAGGER
    )
    model.save(tmp_path / "model")

    assert list(map(list_entity_keys, model.predict(ENGLISH))) == list(
        map(list_entity_keys, ENGLISH)
    )
    names = load_file(tmp_path / "model" / "tagger.safetensors")
    assert all(name.startswith(("backbone.encoder.", "decoder.emit.")) for name in names)


def test_a_damaged_directory_is_refused(tmp_path):
    train("bilstm").save(tmp_path / "model")
    (tmp_path / "model" / "tagger.safetensors").write_bytes(b"")

    with pytest.raises(ModelError, match="damaged"):
        tpner.load(tmp_path / "model")


def test_layers_may_be_written_with_commas():
    assert resolve_settings("bert", {"encoder": "cnn,bilstm"}).encoder == ("cnn", "bilstm")


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("bilstm", {"backbone": "any"}, "takes no backbone"),
        ("bilstm", {"hidden_size": 33}, "multiple of 2"),
        ("cb-brtc", {"hidden_size": 100}, "multiple of 16"),
        ("bert", {"encoder": "bilsmt"}, "'bilstm'"),
        ("crf", {"epochs": 3}, "Unknown key 'epochs'"),
    ],
)
def test_wrong_settings_are_refused_with_the_remedy(method, changes, message):
    with pytest.raises(ConfigError, match=message):
        resolve_settings(method, changes)
