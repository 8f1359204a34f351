import shutil
from pathlib import Path

import pytest
from samples import POWER
from toy_study import TEST, TRAIN, read_cells, write_records

from tpner.errors import ConfigError
from tpner.experiments.compare import fewshot
from tpner.experiments.recipe import read_recipe
from tpner.experiments.runners import create_runners, select_runs
from tpner.registry import read_presets

ROOT = Path(__file__).parents[2]
RUN = '[[runs]]\nname = "A"\nmethod = "crf"\n'


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("experiments/*.toml"), *ROOT.glob("baselines/*.toml")]),
    ids=lambda path: path.stem,
)
def test_every_recipe_is_valid_and_its_runs_differ(path):
    runs = read_recipe(path).runs
    assert len({runner.key for runner in create_runners(runs, {}, None, "zh", "cpu")}) == len(runs)


def test_all_methods_recipe_lists_every_method():
    runs = read_recipe(ROOT / "experiments/all-methods.toml").runs
    assert {run.method for run in runs} == set(read_presets())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 2\n" + RUN, "Did you mean 'seeds'"),
        (RUN + "setings = {}", "Did you mean 'settings'"),
        (RUN + "settings = { swap = 0 }", "run 'A'.*Choose from.*swap_rate"),
        (RUN.replace("crf", "cfr"), "Unknown method 'cfr'"),
        (RUN * 2, "several runs named 'A'"),
        ("k = [10]", "has no runs"),
    ],
)
def test_a_bad_recipe_is_rejected(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_recipe(tmp_path / "r.toml")


def test_changes_reach_only_the_methods_that_have_them():
    changes = {"backbone": "mine", "topic_words": 5}
    runs = select_runs([], ["tpner", "bert", "bilstm", "crf"])
    settings = [c.settings for c in create_runners(runs, changes, None, "zh", "cpu")]
    assert [each.get("backbone") for each in settings] == ["mine", "mine", None, None]
    assert [each.get("topic_words") for each in settings] == [5, None, None, None]


def test_a_key_follows_resolved_settings_and_a_backbones_contents(tiny_bert, tmp_path):
    def compute_key(language="zh", **changes):
        return create_runners(select_runs([], ["bert"]), changes, None, language, "cpu")[0].key

    assert compute_key() == compute_key(backbone="google-bert/bert-base-chinese")
    assert compute_key() not in (compute_key("en"), compute_key(epochs=77))
    copy = shutil.copytree(tiny_bert, tmp_path / "copy")
    assert compute_key(backbone=str(copy)) == compute_key(backbone=str(tiny_bert))
    (copy / "vocab.txt").write_text("other")
    assert compute_key(backbone=str(copy)) != compute_key(backbone=str(tiny_bert))


def test_a_curve_changes_no_prediction_and_serves_later_commands(tiny_bert, tmp_path):
    (tmp_path / "r.toml").write_text('curve = true\n[[runs]]\nname = "A"\nmethod = "bert"\n')
    settings = {"min_steps": 30, "learning_rate": 3e-3, "head_learning_rate": 1e-2}
    options = {"test": POWER, "k": "all", "backbone": tiny_bert, "settings": settings}
    (curved,) = fewshot(POWER, recipe=tmp_path / "r.toml", out=tmp_path / "a", **options).rows
    (plain,) = fewshot(POWER, methods="bert", out=tmp_path / "b", **options).rows
    assert (
        read_cells(tmp_path / "a", curved)[0]["scores"]
        == read_cells(tmp_path / "b", plain)[0]["scores"]
    )
    (curve,) = curved.curves
    assert len(curve) > 1 and curve[-1][1] == plain.f1.mean > 0
    assert (tmp_path / "a/f1-by-time.png").is_file()
    assert (
        fewshot(POWER, methods="bert", out=tmp_path / "a", **options).rows[1].cells == curved.cells
    )


@pytest.mark.usefixtures("no_plots")
def test_the_papers_recipe_runs_end_to_end(cli, tiny_bert, tmp_path):
    recipe, out = ROOT / "experiments/tp-ner-paper.toml", tmp_path / "out"
    data, test = (
        write_records(tmp_path / "data.jsonl", POWER),
        write_records(tmp_path / "test.jsonl", POWER[:2]),
    )
    command = ["fewshot", data, "--test", test, "--recipe", recipe, "--k", 1, "--out", out]
    command += ["--backbone", tiny_bert, "--set", "max_steps=4"]
    names = [run.name for run in read_recipe(recipe).runs]
    status, stdout, stderr = cli(*command)
    assert status == 0, stderr
    assert [line.split()[0] for line in stdout.splitlines()[1:]] == names
    assert "left in all" in stderr and "\x1b" not in stderr
    assert "0 to run, 1 already" in cli(*command, "--method", "bert")[2]
    assert "Unknown run 'crf'" in cli(*command, "--method", "crf")[2]


@pytest.mark.usefixtures("no_plots")
def test_the_command_takes_a_sample_for_each_seed(cli, tmp_path):
    one, two = (write_records(tmp_path / f"{n}.jsonl", TRAIN[n::3]) for n in range(2))
    test = write_records(tmp_path / "test.jsonl", TEST)
    command = ["fewshot", "--sample", one, "--sample", two, "--test", test, "--method", "crf"]
    status, stdout, stderr = cli(*command, "--out", tmp_path / "out")
    assert status == 0, stderr
    assert stdout.splitlines()[1].split()[:3] == ["crf", "10", "2"]
