"""The named methods. Each is a preset of one family, whose code is imported at first use."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from tpner.baselines.settings import FeatureCrfSettings, TaggerSettings, VectorTaggerSettings
from tpner.config import format_unknown_name, merge_tables, read_toml
from tpner.errors import ConfigError
from tpner.extras import report_missing_extra
from tpner.inference import weights
from tpner.inference.heads import HEADS_FILE
from tpner.inference.subwords import SPECIAL_IDS_FILE, TOKENIZER_FILE
from tpner.settings import GenerativeSettings, Settings, SpanSettings

DEFAULT_METHOD = "tpner"


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """A family of methods. Its functions are given as `module:name`."""

    settings_class: type[Settings]
    load: str
    """Takes a `LoadRequest` and the settings, and returns a `Recognizer`."""
    train: str
    """Takes `TrainingInputs` and the settings, and returns a `Recognizer`."""
    pretrain: str | None = None
    """Like `train`, with a `PretrainingLoop` as a third argument."""
    pretraining_settings: Mapping[str, Any] = field(default_factory=dict)
    """Where pre-training's defaults differ from training's."""
    file_names: tuple[str, ...]
    """Every file that its recognizer may save."""
    has_type_inputs: bool = False
    """Whether types are inputs of its network, so that they can be added, nested or unlabelled."""

    def import_function(self, job: Literal["load", "train", "pretrain"]) -> Callable[..., Any]:
        with report_missing_extra("" if job == "load" else "train"):
            function: Callable[..., Any] = pkgutil.resolve_name(getattr(self, job))
        return function


_TOKENIZER_FILES = (TOKENIZER_FILE, SPECIAL_IDS_FILE)
_PROMPT_FILES = (*_TOKENIZER_FILES, *weights.WEIGHT_FILES, weights.RECORD_FILE, weights.TOPICS_FILE)
_TAGGER: dict[str, Any] = {
    "load": "tpner.baselines.tagger:load_recognizer",
    "train": "tpner.baselines.train_tagger:train_recognizer",
    "file_names": (*_TOKENIZER_FILES, "backbone.json", "tagger.json", "tagger.safetensors"),
}
_EPISODIC = {
    "max_steps": 2000,
    "batch_size": 8,
    "swap_rate": 0.3,
    "crop_rate": 0.2,
    "pretrained": False,
}
FAMILIES = {
    "span": MethodSpec(
        settings_class=SpanSettings,
        load="tpner.methods.span.loading:load_recognizer",
        train="tpner.methods.span.train:train_recognizer",
        pretrain="tpner.methods.span.pretraining:pretrain_recognizer",
        pretraining_settings=_EPISODIC
        | {"adapter_rank": 32, "adapter_learning_rate": 6e-4, "head_learning_rate": 5e-4}
        | {"frozen_layers": 2, "margin": 1.0, "mask_rate": 0.05},
        file_names=(*_PROMPT_FILES, HEADS_FILE, weights.TYPE_ENCODER_FILE),
        has_type_inputs=True,
    ),
    "generative": MethodSpec(
        settings_class=GenerativeSettings,
        load="tpner.methods.generative.recognizer:load_recognizer",
        train="tpner.methods.generative.train:train_recognizer",
        pretrain="tpner.methods.generative.train:pretrain_recognizer",
        pretraining_settings=_EPISODIC | {"batch_size": 2, "decoder_layers": 3, "mask_rate": 0.0},
        file_names=_PROMPT_FILES,
    ),
    "bert-tagger": MethodSpec(settings_class=TaggerSettings, **_TAGGER),
    "vector-tagger": MethodSpec(settings_class=VectorTaggerSettings, **_TAGGER),
    "feature-crf": MethodSpec(
        settings_class=FeatureCrfSettings,
        load="tpner.baselines.feature_crf:load_recognizer",
        train="tpner.baselines.train_feature_crf:fit",
        file_names=("crf.json", "crf.safetensors"),
    ),
}


@cache
def read_presets() -> dict[str, dict[str, Any]]:
    return read_toml(Path(__file__).with_name("methods.toml"))


def get_family(method: str) -> str:
    if method not in read_presets():
        raise ConfigError(format_unknown_name("method", method, read_presets()))
    return str(read_presets()[method]["family"])


def resolve_settings(method: str, changes: Mapping[str, Any]) -> Settings:
    """Return the settings of `method` with `changes` laid over them. Unknown names are refused."""
    settings_class = FAMILIES[get_family(method)].settings_class
    preset = {name: value for name, value in read_presets()[method].items() if name != "family"}
    return settings_class.parse(merge_tables(preset, changes), source=f"Settings of {method}")
