"""Optional dependencies: a missing module is reported with the command that installs it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tpner.errors import TpnerError

EXTRA_BY_MODULE = {
    "accelerate": "train",
    "datasets": "datasets",
    "fastapi": "serve",
    "jieba": "topics",
    "matplotlib": "experiments",
    "pyarrow": "datasets",
    "ray": "ray",
    "scipy": "topics",
    "sklearn": "topics",
    "starlette": "serve",
    "torch": "train",
    "transformers": "train",
    "uvicorn": "serve",
}
"""The smallest extra in `pyproject.toml` that installs each optional module."""
_TRAINING_JOBS = {"distill", "fewshot", "pretrain", "train"}


class MissingExtraError(TpnerError):
    """An optional dependency is not installed."""


def require_extra(module: str, *, extra: str) -> None:
    """Raise `MissingExtraError` for `extra`, unless `module` can be imported."""
    if find_spec(module) is None:
        raise _create_error(module, extra)


@contextmanager
def report_missing_extra(job: str = "") -> Iterator[None]:
    """Turn a failed import of an optional module into `MissingExtraError`. Also a decorator.

    `job` is the name of the command or public function. One that trains needs all of `train`,
    which includes `topics`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in EXTRA_BY_MODULE:
            raise
        extra = EXTRA_BY_MODULE[module]
        if extra == "topics" and job in _TRAINING_JOBS:
            extra = "train"
        raise _create_error(module, extra) from None


def _create_error(module: str, extra: str) -> MissingExtraError:
    if extra == "ray" and sys.version_info >= (3, 15):
        remedy = f"It has no build for this Python. With Python 3.14, run: {_format_command(extra)}"
    else:
        remedy = f"Run: {_format_command(extra)}"
    return MissingExtraError(f"This needs {module}, which is not installed. {remedy}")


def _format_command(extra: str) -> str:
    """Return the pip command that adds `extra` from the source that tpner was installed from."""
    from importlib.metadata import distributions

    installed = next(iter(distributions(name="tpner")), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")  # PEP 610
    # tpner is on no package index, so its bare name would resolve to nothing or to another package.
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
        return f'pip install "tpner[{extra}] @ {url}"'
    if "archive_info" in origin:
        return f'pip install "tpner[{extra}] @ {origin["url"]}"'
    return f'pip install ".[{extra}]" (in the tpner checkout)'
