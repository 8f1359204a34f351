"""Training the neural taggers: CBOW vectors or a backbone, then the likelihood of the gold tags."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tpner.baselines.cbow import initialize_from_cbow
from tpner.baselines.embeddings import KEYS, Contextual
from tpner.baselines.settings import TaggerSettings
from tpner.baselines.tagger import Tagger
from tpner.nn.backbone import freeze_lower_layers, keep_layers, load_backbone
from tpner.nn.device import report_out_of_memory, select_device
from tpner.nn.lora import attach_adapters
from tpner.text.examples import Example
from tpner.training.inputs import TrainingInputs
from tpner.training.self_training import run_training
from tpner.training.trainer import ParameterGroup, Trainer

_MIN_COUNT = {"tokens": 1, "bigrams": 2}
_MAX_KEYS = 100_000
_TABLE_SCALE = 0.5
"""Standard deviation of every table's vectors at the start."""


class TaggingObjective(nn.Module):
    """The negative log-likelihood of a text's tags, plus an L2 penalty (CB-BRTC eq. 13)."""

    def __init__(self, tagger: Tagger, *, l2: float) -> None:
        super().__init__()
        self.tagger, self.l2 = tagger, l2

    def forward(self, examples: Sequence[Example]) -> Tensor:
        decoder = self.tagger.decoder
        emissions = self.tagger([example.tokens for example in examples])
        loss = decoder.compute_loss(emissions, list(map(decoder.tags.encode, examples))) / len(
            examples
        )
        if self.l2:
            weights = [*self.tagger.layers.parameters(), *decoder.parameters()]
            loss = loss + self.l2 / 2 * sum(weight.square().sum() for weight in weights)
        return loss


def train_recognizer(inputs: TrainingInputs, settings: TaggerSettings) -> Tagger:
    torch.manual_seed(inputs.seed)
    device = select_device(inputs.device)
    with report_out_of_memory("loading the model"):
        tagger = _build_tagger(inputs, settings).to(device)
    with attach_adapters(
        list(tagger.backbone.encoder.encoder.layers) if tagger.backbone else [], settings
    ):
        embedding = tagger.backbone or tagger.lookups["tokens"]
        pretrained = [weight for weight in embedding.parameters() if weight.requires_grad]
        transitions = [] if tagger.decoder.transitions is None else [tagger.decoder.transitions]
        separate = {*embedding.parameters(), *transitions}
        rate = settings.backbone_learning_rate
        groups: list[ParameterGroup] = [
            (pretrained, rate),
            ([w for w in tagger.parameters() if w not in separate], settings.head_learning_rate),
            (transitions, settings.transition_learning_rate),
        ]

        def update_frozen_weights(done: float) -> None:
            for weight in pretrained:
                weight.requires_grad_(done >= settings.unfreeze_at)

        objective = TaggingObjective(tagger, l2=settings.l2)
        trainer = Trainer(
            objective,
            groups,
            settings,
            progress=inputs.progress,
            on_epoch_end=lambda: inputs.on_epoch_end(tagger),
            before_step=update_frozen_weights,
        )
        run_training(trainer, inputs, settings, tagger.predict_spans)
    return tagger


def _build_tagger(inputs: TrainingInputs, settings: TaggerSettings) -> Tagger:
    backbone = None
    if inputs.backbone is not None:
        bart, subwords, _ = load_backbone(inputs.backbone, decoder_layers=0)
        keep_layers(bart, encoder=settings.encoder_layers, decoder=None)
        freeze_lower_layers(bart, settings.frozen_layers)
        backbone = Contextual(bart, subwords)
    texts = [*(example.tokens for example in inputs.examples), *inputs.unlabelled]
    is_used = {"tokens": backbone is None, "bigrams": settings.bigrams}
    corpora = {kind: list(map(KEYS[kind], texts)) for kind in KEYS if is_used[kind]}
    vocabularies = {
        kind: _build_vocabulary(corpus, _MIN_COUNT[kind]) for kind, corpus in corpora.items()
    }
    tagger = Tagger(settings, inputs.schema.labels, backbone, vocabularies)
    with torch.no_grad():
        for kind, lookup in tagger.lookups.items():
            if settings.cbow_epochs and len(lookup.ids) > 1:
                initialize_from_cbow(
                    lookup, corpora[kind], epochs=settings.cbow_epochs, seed=inputs.seed
                )
        for weight in tagger.tables.parameters():
            weight.mul_(_TABLE_SCALE)
    return tagger


def _build_vocabulary(corpus: Sequence[Sequence[str]], min_count: int) -> list[str]:
    counts = Counter(key for keys in corpus for key in keys)
    return [key for key, count in counts.most_common(_MAX_KEYS) if count >= min_count]
