"""Every setting of training. `--set key=value` and recipes change them by these names."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from tpner.calibration import Calibration
from tpner.config import Config
from tpner.lda.settings import MinerSettings
from tpner.text.tokens import Language

Fraction = Annotated[float, Field(ge=0, le=1)]

CHINESE_BERT = "google-bert/bert-base-chinese"
_DEFAULT_LEARNING_RATE = 5e-5


class Settings(Config):
    """What all methods share."""

    swap_rate: Fraction = 0.4
    """Share of mentions that each epoch replaces by another mention of the same type."""
    crop_rate: Fraction = 0.4
    """Share of texts that each epoch cuts down to some of their clauses, often with no entity."""
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The minimum score of an entity."""

    def default_backbone(self, language: Language) -> str | None:
        return None

    def get_default_calibration(self) -> Calibration:
        """Return what a trained model has unless a dev set gives it its own."""
        return Calibration()


class NetworkSettings(Settings):
    """What all neural methods share."""

    backbone: str | None = None
    """A hub name or a directory. Unset, it is the data's language's in `default_backbones`."""
    default_backbones: dict[Language, str] = Field(
        default={"zh": CHINESE_BERT, "en": "google-bert/bert-base-cased"}
    )
    pretrained: bool = False
    """If the backbone is bert-base-chinese, start from the shipped weights that adapt it."""
    epochs: PositiveInt = 10
    min_steps: NonNegativeInt = 200
    """Small data gets more epochs, up to this many steps."""
    max_steps: PositiveInt = 1500
    batch_size: PositiveInt | None = None
    """Unset, it grows from 4 to 32 with the data."""
    learning_rate: PositiveFloat | None = None
    """For a backbone with no adapters. Unset, it is 5e-5."""
    adapter_rank: NonNegativeInt = 0
    """Above 0, the backbone's matrices are frozen, and changes of this rank are trained."""
    adapter_learning_rate: PositiveFloat = 1.5e-3
    head_learning_rate: PositiveFloat = 1e-3
    warmup: Fraction = 0.1
    weight_decay: NonNegativeFloat = 0.01
    max_gradient_norm: PositiveFloat = 1.0
    frozen_layers: NonNegativeInt = 4
    """Lowest encoder layers that are not trained: at most a third of them."""
    encoder_layers: PositiveInt | None = None
    """How many of the backbone's lowest layers are kept. Unset, all are."""
    self_training_texts: NonNegativeInt = 3000
    """Unlabelled texts, at most, that the model labels and then learns from."""
    mask_rate: Fraction = 0.15
    """Share of their tokens that are masked as it learns."""
    precision: Literal["auto", "full"] = "auto"
    """`auto` is half precision on a GPU, and in training on a CPU with bfloat16 arithmetic."""

    @model_validator(mode="after")
    def _check_learning_rate(self) -> Self:
        if self.learning_rate and self.adapter_rank:
            raise ValueError(
                f"learning_rate has no effect with adapter_rank={self.adapter_rank}. "
                "Set adapter_learning_rate instead, or adapter_rank=0 to train every weight."
            )
        return self

    @property
    def backbone_learning_rate(self) -> float:
        if self.adapter_rank:
            return self.adapter_learning_rate
        return self.learning_rate or _DEFAULT_LEARNING_RATE

    def default_backbone(self, language: Language) -> str | None:
        return self.default_backbones.get(language)


class PromptSettings(NetworkSettings):
    """What both forms of TP-NER share."""

    topic_words: NonNegativeInt = 3
    """Topic words for each type: the paper's b."""
    template_count: PositiveInt = 1
    """How many of the schema's positive templates are used, from the first."""
    max_width: PositiveInt | None = None
    """Tokens in the longest span: the paper's m. Unset, the longest mention plus `width_slack`."""
    width_slack: NonNegativeInt = 8
    decoder_layers: PositiveInt = 1
    """Layers of the decoder. `tpner-paper` keeps all that a BART has."""
    lda: MinerSettings = MinerSettings()


class SpanSettings(PromptSettings):
    """`tpner`: the decoder is pointed at the span."""

    default_backbones: dict[Language, str] = Field(
        default={"zh": CHINESE_BERT, "en": "facebook/bart-base"}
    )
    pretrained: bool = True
    epochs: PositiveInt = 6
    min_steps: NonNegativeInt = 150
    continuation_factor: Annotated[float, Field(gt=0, le=1)] = 0.6
    """Multiplies the steps and `adapter_learning_rate` when the backbone is a tpner model."""
    update_scale: Annotated[float, Field(gt=0, le=1)] | None = None
    """Share of its change to a tpner model that training keeps. Unset, it grows with the data."""
    adapter_rank: NonNegativeInt = 16
    feed_forward_size: PositiveInt | None = None
    """How many units of each encoder layer's feed-forward network are kept. Unset, all are."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.3
    template_weight: NonNegativeFloat = 0.15
    """Weight of the template's log-likelihood in the score. At 0 the enumerator decides alone."""
    template_loss_weight: NonNegativeFloat = 0.3
    hard_negatives: NonNegativeInt = 2
    """The enumerator's likeliest errors in each text, which the decoder learns to reject."""
    margin: NonNegativeFloat = 3.0
    """Subtracted from gold spans' scores in training, so that unseen mentions still pass."""
    guess_margin: NonNegativeFloat = 3.0
    """The same for pseudo-labelled spans, in proportion to their probability."""

    @property
    def uses_decoder(self) -> bool:
        return bool(self.template_weight or self.template_loss_weight)

    def get_default_calibration(self) -> Calibration:
        """A compromise among four public sets at k = 10, on unused training texts."""
        return Calibration(slope=0.6, offset=-0.2)


class GenerativeSettings(PromptSettings):
    """`tpner-paper`: the decoder generates the span."""

    default_backbones: dict[Language, str] = Field(
        default={"zh": "OpenMOSS-Team/bart-base-chinese", "en": "facebook/bart-base"}
    )
    negative_ratio: NonNegativeFloat = 1.5
    """Random non-entities for each entity."""
    decoder_learning_rate: PositiveFloat = 3e-4
    """For a decoder built from a BERT-family backbone, with no adapters."""
    template_count: PositiveInt = 3
    width_slack: NonNegativeInt = 0
    frozen_layers: NonNegativeInt = 0
    self_training_texts: NonNegativeInt = 0
    """Pseudo-labelling is slow in this form."""
