"""Training and pre-training `tpner-paper` (section 2.4 of the paper)."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from tpner.errors import ModelError
from tpner.inference.prompts import Prompt, Prompts
from tpner.inference.weights import TrainingRecord
from tpner.lda.topics import Topics
from tpner.methods.generative.decoding import build_query, enumerate_spans
from tpner.methods.generative.recognizer import GenerativeRecognizer, score_queries
from tpner.nn.backbone import freeze_lower_layers, keep_layers, load_backbone
from tpner.nn.device import select_device
from tpner.nn.lora import attach_adapters
from tpner.nn.prompt_decoder import GenerativeDecoder
from tpner.nn.torch_backend import TorchBackend
from tpner.settings import GenerativeSettings
from tpner.text.examples import Example
from tpner.text.tokens import detokenize_text
from tpner.training.episodes import Episode
from tpner.training.inputs import TrainingInputs
from tpner.training.pretraining import PretrainingLoop
from tpner.training.prompt_inputs import choose_max_width, choose_topics
from tpner.training.self_training import run_training
from tpner.training.trainer import Trainer

_PRETRAINING_MAX_WIDTH = 16

type PromptedExample = tuple[Example, Prompts]


class GenerativeObjective(nn.Module):
    """Cross-entropy of gold spans' prompts, and of the negative prompts of random non-entities.

    Args:
        pair_prompts: Turns an item of a batch into examples with their prompts.
    """

    def __init__(
        self,
        recognizer: GenerativeRecognizer,
        settings: GenerativeSettings,
        pair_prompts: Callable[[Any], list[PromptedExample]],
    ) -> None:
        super().__init__()
        self.backend, self.max_width = recognizer.backend, recognizer.max_width
        self.negative_ratio, self.pair_prompts = settings.negative_ratio, pair_prompts

    def forward(self, batch: Sequence[Any]) -> Tensor:
        pairs = [pair for item in batch for pair in self.pair_prompts(item)]
        rng = Random(torch.randint(2**31, ()).item())  # So that torch's seed fixes everything.
        queries = []
        for text, (example, prompts) in enumerate(pairs):
            token_ids = self.backend.subwords.encode_tokens(example.tokens)
            gold = [(span.start, span.end) for span in example.spans]
            spans = enumerate_spans(len(token_ids), max_width=self.max_width)
            others = [span for span in spans if span not in gold]
            # A text with no entity counts as having one, or it would teach nothing.
            negative_count = int(self.negative_ratio * max(len(gold), 1) + rng.random())
            negatives = rng.sample(others, min(negative_count, len(others)))
            targets = [
                *zip(gold, map(rng.choice, _list_fitting_prompts(example, prompts)), strict=True),
                *((span, prompts.negative) for span in negatives),
            ]
            queries += [build_query(text, token_ids[a:b], prompt.ids) for (a, b), prompt in targets]
        encoding = self.backend.encode_texts([example.tokens for example, _ in pairs])
        return -score_queries(self.backend, encoding, queries).sum() / len(pairs)


def train_recognizer(inputs: TrainingInputs, settings: GenerativeSettings) -> GenerativeRecognizer:
    topics = choose_topics(inputs, inputs.examples, settings)
    max_width = choose_max_width(inputs.examples, settings)

    def run(trainer: Trainer, recognizer: GenerativeRecognizer) -> None:
        run_training(trainer, inputs, settings, recognizer.predict_spans)

    return _fit_recognizer(inputs, settings, topics, max_width, _pair_example, run)


def pretrain_recognizer(
    inputs: TrainingInputs, settings: GenerativeSettings, run_episodes: PretrainingLoop
) -> GenerativeRecognizer:
    def pair_episode(recognizer: GenerativeRecognizer, episode: Episode) -> list[PromptedExample]:
        subwords = recognizer.backend.subwords
        prompts = Prompts.build(episode.schema, episode.topics, settings, subwords)
        return [(example, prompts) for example in episode.examples]

    max_width = settings.max_width or _PRETRAINING_MAX_WIDTH
    return _fit_recognizer(
        inputs, settings, {}, max_width, pair_episode, lambda trainer, _: run_episodes(trainer)
    )


def _pair_example(recognizer: GenerativeRecognizer, example: Example) -> list[PromptedExample]:
    return [(example, recognizer.prompts)]


def _fit_recognizer(
    inputs: TrainingInputs,
    settings: GenerativeSettings,
    topics: Topics,
    max_width: int,
    pair_prompts: Callable[[GenerativeRecognizer, Any], list[PromptedExample]],
    run: Callable[[Trainer, GenerativeRecognizer], None],
) -> GenerativeRecognizer:
    assert inputs.backbone is not None
    torch.manual_seed(inputs.seed)
    device = select_device(inputs.device)
    bart, subwords, is_pretrained = load_backbone(
        inputs.backbone, decoder_layers=settings.decoder_layers
    )
    if not bart.model.decoder.layers:
        raise ModelError(
            f"{inputs.backbone} has no decoder. Start from the model that it came from."
        )
    keep_layers(bart, encoder=settings.encoder_layers, decoder=None)
    freeze_lower_layers(bart, settings.frozen_layers)
    full_precision = settings.precision == "full"
    backend = TorchBackend(
        bart, GenerativeDecoder(bart), subwords, device, full_precision=full_precision
    )
    prompts = Prompts.build(inputs.schema, topics, settings, subwords)
    recognizer = GenerativeRecognizer(
        backend=backend,
        weights=backend,
        prompts=prompts,
        topics=topics,
        record=TrainingRecord(max_width=max_width, prompts=prompts.list_texts()),
    )
    encoder, decoder = bart.model.encoder.layers, bart.model.decoder.layers
    with attach_adapters([*encoder, *decoder], settings):
        rate = settings.backbone_learning_rate
        is_new = not (is_pretrained or settings.adapter_rank)
        trainer = Trainer(
            GenerativeObjective(recognizer, settings, lambda item: pair_prompts(recognizer, item)),
            [
                (encoder.parameters(), rate),
                (decoder.parameters(), settings.decoder_learning_rate if is_new else rate),
            ],
            settings,
            progress=inputs.progress,
            on_epoch_end=lambda: inputs.on_epoch_end(recognizer),
        )
        run(trainer, recognizer)
    return recognizer


def _list_fitting_prompts(example: Example, prompts: Prompts) -> list[Sequence[Prompt]]:
    """Return each span's prompts: those whose topic word is in the text, or all if none is."""
    text = detokenize_text(example.tokens).lower()
    choices = [prompts.positive[span.label] for span in example.spans]
    return [[p for p in own if p.topic and p.topic.lower() in text] or own for own in choices]
