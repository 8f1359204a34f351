"""Settings of the sequence labellers."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tpner.settings import Fraction, NetworkSettings, Settings
from tpner.text.tokens import Language

Scheme = Literal["BIO", "BMES", "BIOES"]
Layer = Literal[
    "cnn",
    "pooled-cnn",
    "idcnn",
    "lstm",
    "bilstm",
    "softsign-bilstm",
    "bigru",
    "transformer",
    "relative-transformer",
]


class TaggerSettings(NetworkSettings):
    """What all neural taggers share. `learning_rate` is for the backbone or the token vectors."""

    encoder: tuple[Layer, ...] = ()
    """The layers between the embedding and the decoder, lowest first."""
    decoder: Literal["softmax", "crf"] = "crf"
    scheme: Scheme = "BIO"
    bigrams: bool = False
    """Add a vector for the pair of each token and the next."""
    word_features: bool = False
    """Add each token's shape, its position in its jieba word, and the part of speech."""
    vector_size: PositiveInt = 100
    """Of a token's vector. A bigram's is half of it."""
    cbow_epochs: NonNegativeInt = 20
    """Passes of CBOW over the labelled and unlabelled texts. At 0, vectors start at random."""
    unknown_rate: Fraction = 0.1
    """Share of tokens and bigrams that training looks up as unknown."""
    hidden_size: PositiveInt = 256
    """Of each layer's output. The two directions of a recurrent layer get half each."""
    heads: PositiveInt = 8
    """Of a Transformer layer."""
    dropout: Fraction = 0.1
    """After the embedding and after each layer."""
    l2: NonNegativeFloat = 0.0
    """λ of the penalty λ/2 ‖Θ‖² on the encoder's and decoder's weights."""
    transition_learning_rate: PositiveFloat = 1e-2
    """For the CRF's transitions, which must keep up with sums over hundreds of weights."""
    unfreeze_at: Fraction = 0.0
    """Share of training for which the backbone or the token vectors are frozen."""

    @field_validator("encoder", mode="before")
    @classmethod
    def _split_layers(cls, value: Any) -> Any:
        """Accept `--set encoder=cnn,bilstm`."""
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_hidden_size(self) -> Self:
        attends = any(layer.endswith("transformer") for layer in self.encoder)
        unit, sharers = (2 * self.heads, f"{self.heads} heads") if attends else (2, "directions")
        if self.hidden_size % unit:
            raise ValueError(
                f"hidden_size={self.hidden_size} cannot be shared evenly by the {sharers}. "
                f"Use a multiple of {unit}."
            )
        return self


class VectorTaggerSettings(TaggerSettings):
    """A tagger on CBOW vectors, trained as in the BiLSTM-CNN-CRF paper: 50 epochs at 0.003."""

    default_backbones: dict[Language, str] = Field(default_factory=dict)
    epochs: PositiveInt = 50
    max_steps: PositiveInt = 3000
    learning_rate: PositiveFloat | None = 3e-3
    head_learning_rate: PositiveFloat = 3e-3
    max_gradient_norm: PositiveFloat = 5.0
    frozen_layers: NonNegativeInt = 0
    self_training_texts: NonNegativeInt = 0
    """Unlabelled texts serve the CBOW vectors."""
    precision: Literal["auto", "full"] = "full"
    """These networks are so small that converting between precisions costs more than it saves."""
    word_features: bool = True
    dropout: Fraction = 0.4

    @model_validator(mode="after")
    def _refuse_backbone(self) -> Self:
        if (
            self.backbone is not None
            or self.frozen_layers
            or self.adapter_rank
            or self.encoder_layers
        ):
            raise ValueError(
                "This method reads CBOW vectors, so it takes no backbone, nor settings for one. "
                "Leave them out, or use bert-crf and set its encoder."
            )
        return self


class FeatureCrfSettings(Settings):
    """`crf`: a linear CRF on feature templates."""

    scheme: Scheme = "BMES"
    word_features: bool = True
    """Add the jieba word, the token's position in it, and the part of speech."""
    l1: NonNegativeFloat = 0.02
    l2: NonNegativeFloat = 0.05
    iterations: PositiveInt = 100
    """Of L-BFGS, at most."""
    min_texts: NonNegativeInt = 1000
    """Small data gets copies with swapped mentions, up to this many texts."""
