"""Few-shot named entity recognition with topic prompts.

Names are imported at first use, so that `import tpner` loads no model library.
"""

from collections.abc import Callable
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from tpner.environment import configure_environment
from tpner.extras import MissingExtraError, report_missing_extra

if TYPE_CHECKING:
    from tpner.bundled import from_types as from_types
    from tpner.counting.counter import count_entities as count_entities
    from tpner.counting.report import write_counts as write_counts
    from tpner.errors import TpnerError as TpnerError
    from tpner.evaluation.comparison import compare as compare
    from tpner.evaluation.evaluate import evaluate as evaluate
    from tpner.evaluation.metrics import score as score
    from tpner.evaluation.report import report as report
    from tpner.experiments.compare import fewshot as fewshot
    from tpner.formats import read as read
    from tpner.formats import stream as stream
    from tpner.formats import write as write
    from tpner.lda.discovery import discover_topics as discover_topics
    from tpner.lda.miner import mine_topics as mine_topics
    from tpner.model import Model as Model
    from tpner.model import load as load
    from tpner.pipeline import analyze_texts as analyze_texts
    from tpner.records import Entity as Entity
    from tpner.records import Record as Record
    from tpner.suggestion import suggest as suggest
    from tpner.training.distillation import distill as distill
    from tpner.training.pretraining import pretrain as pretrain
    from tpner.training.train import train as train

_MODULE_BY_NAME = {
    "Entity": "tpner.records",
    "Model": "tpner.model",
    "Record": "tpner.records",
    "TpnerError": "tpner.errors",
    "analyze_texts": "tpner.pipeline",
    "compare": "tpner.evaluation.comparison",
    "count_entities": "tpner.counting.counter",
    "discover_topics": "tpner.lda.discovery",
    "distill": "tpner.training.distillation",
    "evaluate": "tpner.evaluation.evaluate",
    "fewshot": "tpner.experiments.compare",
    "from_types": "tpner.bundled",
    "load": "tpner.model",
    "mine_topics": "tpner.lda.miner",
    "pretrain": "tpner.training.pretraining",
    "read": "tpner.formats",
    "report": "tpner.evaluation.report",
    "score": "tpner.evaluation.metrics",
    "stream": "tpner.formats",
    "suggest": "tpner.suggestion",
    "train": "tpner.training.train",
    "write": "tpner.formats",
    "write_counts": "tpner.counting.report",
}
__all__ = list(_MODULE_BY_NAME)
__version__ = "0.2.0"

configure_environment()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'tpner' has no attribute {name!r}")
    try:
        with report_missing_extra(name):
            value = getattr(import_module(_MODULE_BY_NAME[name]), name)
    except MissingExtraError as error:
        return _create_failing_function(str(error))
    if isinstance(value, FunctionType):  # It may import optional modules when it is called.
        value = report_missing_extra(name)(value)
        value.__module__ = __name__  # Where pickle looks it up.
    globals()[name] = value
    return value


def _create_failing_function(message: str) -> Callable[..., NoReturn]:
    """Defer the error to the call, so that `from tpner import *` works in any install."""

    def raise_missing_extra(*_: object, **__: object) -> NoReturn:
        raise MissingExtraError(message)

    return raise_missing_extra


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
