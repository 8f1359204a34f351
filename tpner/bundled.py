"""What the package ships: pre-trained Chinese weights, the power set and its model, the corpus."""

from os import PathLike, fspath
from pathlib import Path
from typing import Literal

from tpner.errors import ConfigError
from tpner.export import shipped
from tpner.model import Model, load
from tpner.records import Record
from tpner.templates.schema import TypesSource, read_types
from tpner.text.tokens import is_han

DESCRIPTION = "the bundled power set (model-written and model-labelled)"
_DATA_DIRECTORY = Path(__file__).with_name("data")
CORPUS_DIRECTORY = _DATA_DIRECTORY / "corpus"


def power_set(split: Literal["train", "dev", "test"]) -> list[Record]:
    from tpner.formats import read

    return read(_DATA_DIRECTORY / "power" / f"{split}.txt")


def from_types(
    types: TypesSource,
    *,
    pretrained: str | PathLike[str] | None = None,
    backbone: str | PathLike[str] | None = None,
    device: str = "auto",
    full_precision: bool = False,
) -> Model:
    """Return a model that finds `types`, with no labels and no training.

    Args:
        types: Type names, or a schema that may also describe them and give examples and rules.
        pretrained: The output of `tpner pretrain`. By default, the shipped Chinese weights.
        backbone: A local copy of bert-base-chinese, for a machine that cannot download it.
    """
    given = read_types(types)
    if pretrained is None:
        prompts = [
            f"{t.wording or label}{t.description}" for label, t in given.list_types().items()
        ]
        is_chinese = any(map(is_han, "".join(prompts))) or not prompts
        if given.language == "en" or not (is_chinese or given.language):
            raise ConfigError(
                "The shipped weights are Chinese, and these types are not. For Chinese texts, name "
                "the types in Chinese, or give each a Chinese `wording` in a schema. For another "
                "language, run `tpner pretrain` on tasks in it and pass the result as --model."
            )
        pretrained = shipped.build_shipped_model("chinese", fspath(backbone) if backbone else None)
    return load(pretrained, device=device, full_precision=full_precision).with_types(given)
