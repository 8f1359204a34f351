"""The manual: its commands and Python examples run, its links lead somewhere, and its map is true.

Tiny backbones stand in for the downloads, and comparisons train for two steps. Only commands that
install or download, the benchmarks, and `accelerate launch` (see test_cluster.py) are left out.
"""

import ast
import re
import shlex
import shutil
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from samples import FAST, NAMED, POWER
from servers import run_app

import tpner
from tpner import bundled
from tpner.registry import resolve_settings
from tpner.settings import NetworkSettings

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md"), *ROOT.glob("tpner/data/*/*.md")])
SHELLS = ("sh", "bash", "console")
SKIPPED_COMMANDS = (
    "pip ",
    "hf download",
    "python experiments/",
    "accelerate launch",
    "pytest",
    "python3 ",
    ". ",
    "uv ",
)
LABELLED = "labelled.txt train.jsonl test.jsonl dev.jsonl export.json seed0.jsonl seed1.jsonl"
LABELLED += " k10-seed0.jsonl k10-seed1.jsonl k10-seed2.jsonl test300.jsonl"


def list_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def tuned_directory(pretrained_directory, tmp_path_factory):
    """The pages' `my-ner`, which like a real one can take new types."""
    directory, settings = tmp_path_factory.mktemp("tuned"), FAST | {"max_steps": 60}
    tpner.train(POWER, backbone=pretrained_directory, settings=settings).save(directory)
    return directory


@pytest.fixture
def user_directory(tmp_path, monkeypatch, tiny_bert, shipped_weights):
    """Holds the files that the pages take for granted."""

    def resolve_briefly(method, changes):
        chosen = resolve_settings(method, changes)
        if not isinstance(chosen, NetworkSettings):
            return chosen
        # `fewshot` passes every setting, and its models need not learn.
        brief = {"max_steps": 2} if "epochs" in changes else FAST | {"max_steps": 60}
        return chosen.model_copy(update=brief)

    for module in "train", "pretraining":
        monkeypatch.setattr(f"tpner.training.{module}.resolve_settings", resolve_briefly)
    monkeypatch.setattr(
        "tpner.training.starting_point.locate_backbone",
        lambda name: Path(name) if Path(name).is_dir() else tiny_bert,
    )
    monkeypatch.setattr(bundled, "CORPUS_DIRECTORY", tmp_path / "named.jsonl")
    tpner.write(NAMED, tmp_path / "named.jsonl")
    monkeypatch.chdir(tmp_path)
    for name in LABELLED.split():
        tpner.write(POWER[:3] if name == "dev.jsonl" else POWER, name)
    texts = [f"{a.text}，{b.text}" for a in POWER for b in POWER]
    for name in "logs.txt", "report.txt":
        Path(name).write_text("\n".join(texts), encoding="utf-8")
    tpner.write([tpner.Record(t, fields={"客户原话": t}) for t in texts], "orders.xlsx")
    for name in "experiments", "baselines", "templates", "lda":
        shutil.copytree(ROOT / name, name)
    return tmp_path


@pytest.mark.parametrize(
    "page",
    # test_tutorial.py runs the tutorial, with a simulated user.
    [
        p
        for p in PAGES
        if p.name != "tutorial.md"
        and any(kind in (*SHELLS, "python") for kind, _ in list_code_blocks(p))
    ],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, user_directory, tuned_directory, cli, monkeypatch):
    servers, urls, namespace = ExitStack(), [], {"tpner": tpner}
    monkeypatch.setattr(
        "uvicorn.run", lambda app, **_: urls.append(servers.enter_context(run_app(app)))
    )

    def run(line):
        words = shlex.split(line.removesuffix("| cat"), comments=True)
        if words[0] == "curl":
            url = re.sub(r"http://[^/]+", urls[-1], words[1])
            answer = httpx.post(url, content=words[words.index("-d") + 1], trust_env=False)
            assert answer.json()["results"]
            return
        assert words[0] == "tpner", f"This test does not know how to run {line}"
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        for option, name in pairwise(words):
            if option != "--out" and name in ("my-ner", "old-ner") and not Path(name).exists():
                shutil.copytree(tuned_directory, name)
        status, printed, error = cli(*words[1:])
        assert status == 0, f"{line}\n{error}"
        if target:
            Path(target).write_text(printed, encoding="utf-8")

    with servers:
        for kind, text in list_code_blocks(page):
            if kind == "toml" and (name := re.match(r"# (\S+\.toml)\n", text)):
                Path(name[1]).write_text(text, encoding="utf-8")
            elif kind == "text":
                Path("terms.txt").write_text(text, encoding="utf-8")
            elif kind == "python":
                exec(text, namespace)
            elif kind in SHELLS:
                lines = text.replace("\\\n", " ").splitlines()
                typed = [x[2:] for x in lines if x.startswith("$ ")] if kind == "console" else lines
                for command in (part for line in typed for part in line.split(" && ")):
                    if not command.startswith(SKIPPED_COMMANDS):
                        run(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_imports_follow_the_architecture_page():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("\n\n")[1]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines()]
    level = {name: number for number, names in enumerate(rows) for name in names}
    for file in (ROOT / "tpner").rglob("*.py"):
        if (own := file.relative_to(ROOT / "tpner").parts[0].removesuffix(".py"))[0] == "_":
            continue
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "tpner":
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(level.get(name, 0) <= level[own] for name in used), (file, node.module)
