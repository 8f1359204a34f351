"""What `import tpner` and the command load and set, and how a missing extra is reported."""

import json
import os
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import tpner
from tpner.cli import COMMANDS
from tpner.cpu import count_usable_cores
from tpner.environment import configure_environment
from tpner.extras import EXTRA_BY_MODULE, MissingExtraError, report_missing_extra, require_extra

PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
HEAVY_MODULES = {*EXTRA_BY_MODULE, "huggingface_hub", "numpy", "onnx", "onnxruntime", "openpyxl"}
# A None entry in sys.modules makes the import fail as if the module were not installed.
HIDE_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({list(EXTRA_BY_MODULE)}))\n"
RUN_COMMAND = "from tpner.cli import main; main()"


def run_python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)


def list_imported_modules(*arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    result = run_python(report + RUN_COMMAND, *arguments)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


def test_version(cli):
    assert cli("--version")[:2] == (0, f"tpner {tpner.__version__}\n")
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.search(r"^## (.*)", changelog, re.MULTILINE)[1] == tpner.__version__


def test_help_imports_every_command_and_no_heavy_library():
    modules = list_imported_modules("--help")
    assert {f"tpner.cli.{path.split('.')[0]}" for path in COMMANDS.values()} <= modules
    assert not modules & HEAVY_MODULES


def test_a_command_imports_no_other_command():
    modules = list_imported_modules("split", "--help")
    assert modules & {f"tpner.cli.{p.split('.')[0]}" for p in COMMANDS.values()} == {
        "tpner.cli.split"
    }


def test_every_public_name_resolves_and_pickles():
    for name in tpner.__all__:
        value = getattr(tpner, name)
        assert value.__name__ == name and pickle.loads(pickle.dumps(value)) is value


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["train", "data.txt", "--out", "model"], "train"),
        (["fewshot", "data.txt", "--test", "data.txt"], "train"),
        (["mine-topics", "data.txt"], "topics"),
        (["serve"], "serve"),
    ],
)
def test_a_command_names_its_missing_extra(tmp_path, arguments, extra):
    (tmp_path / "data.txt").write_text("查[电费|FEE]\n", encoding="utf-8")
    result = run_python(HIDE_EXTRAS + RUN_COMMAND, *arguments, cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert re.search(rf"pip install .*\[{extra}\]", result.stderr), result.stderr


def test_public_names_import_without_extras_and_name_them_when_called():
    script = """
from tpner import *
for function in train, mine_topics:
    try:
        function([Record("查电费", (Entity(1, 3, "FEE"),))])
    except TpnerError as error:
        print(error)
"""
    result = run_python(HIDE_EXTRAS + script)
    assert re.findall(r"pip install .*\[(\w+)\]", result.stdout) == ["train", "topics"], (
        result.stderr
    )


def test_an_unrelated_import_error_is_not_hidden():
    with pytest.raises(ModuleNotFoundError), report_missing_extra():
        import no_such_module  # noqa: F401


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": "file:///src", "dir_info": {}}, '".[train]"'),
        ({"url": "file:///t.whl", "archive_info": {}}, '"tpner[train] @ file:///t.whl"'),
        (
            {"url": "file:///repo", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"tpner[train] @ git+file:///repo@abc"',
        ),
    ],
)
def test_the_install_command_repeats_the_install_source(monkeypatch, origin, expected):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [installed])
    with pytest.raises(MissingExtraError, match=re.escape(f"pip install {expected}")):
        require_extra("no_such_module", extra="train")


def test_every_named_extra_exists():
    assert set(EXTRA_BY_MODULE.values()) <= PYPROJECT["project"]["optional-dependencies"].keys()


def test_importing_tpner_disables_telemetry_in_the_libraries():
    script = """
import os, tpner
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert run_python(script, env=environment).stdout.split() == ["True", "1"]


@pytest.mark.parametrize("chosen", [{}, {"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "9"}])
def test_the_users_environment_takes_precedence(monkeypatch, chosen):
    chosen = chosen | {"ORT_DISABLE_TELEMETRY": "0", "HF_HUB_ETAG_TIMEOUT": "30"}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment := dict(chosen))
        configure_environment()
    assert chosen.items() <= environment.items()
    assert environment["HF_UPDATE_DOWNLOAD_COUNTS"] == "0"
    assert ("KMP_BLOCKTIME" in environment) == (len(chosen) == 2)


@pytest.mark.parametrize(
    ("threads", "expected"), [("", 6), ("1", 1), ("4,2", 4), ("64", 6), ("0", 6), ("many", 6)]
)
def test_usable_cores_respect_the_quota_and_omp_num_threads(monkeypatch, threads, expected):
    monkeypatch.setattr("loky.cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert count_usable_cores() == expected
