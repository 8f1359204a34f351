"""The losses of `tpner`: a semi-Markov loss over all spans, and the decoder's on the best."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tpner.inference.arrays import Ints, convert_like, to_numpy
from tpner.inference.backend import Encoding
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PromptTrie
from tpner.inference.semi_crf import MIN_SCORE, compute_marginals
from tpner.methods.span.enumerator import score_spans
from tpner.methods.span.scorer import PromptScorer
from tpner.nn.torch_backend import TorchBackend
from tpner.settings import SpanSettings
from tpner.text.examples import Example
from tpner.text.spans import Span

_RANKING_MARGIN = 3.0
"""A log-likelihood this far below its type's offset means an even chance of being right."""
_GENERATION_WEIGHT = 0.3
"""Of the gold prompts' cross-entropy, beside the ranking loss."""
_MIN_NEGATIVE_PROBABILITY = 0.02
_UNCERTAINTY_DISCOUNT = 0.7
"""Share of its weight that a pseudo-labelled span loses at a probability of one half."""


class SpanLoss(NamedTuple):
    loss: Tensor
    targets: Tensor
    probabilities: Tensor
    """(rows, tokens, widths, types) like `targets`, with the margin applied."""


class TrainableHeads(nn.Module):
    """Changes to starting weights, for each type and shared by all types.

    Outside training, they are multiplied by `scale`.
    """

    center: Tensor

    def __init__(self, start: HeadWeights, center: Tensor, scale: float) -> None:
        super().__init__()
        self.start, self.scale = start, scale
        self.register_buffer("center", center)

        def create_zeros(reference: Tensor) -> nn.Parameter:
            return nn.Parameter(torch.zeros_like(reference))

        self.weight, self.bias = create_zeros(start.weight), create_zeros(start.bias)
        self.shared_weight = create_zeros(start.weight[0])
        self.shared_bias = create_zeros(start.bias[0])
        self.width_bias = create_zeros(start.width_bias)
        self.output_delta = create_zeros(start.output_delta)

    def freeze_shared(self) -> None:
        """Leave trainable only what belongs to one type."""
        for parameter in self.shared_weight, self.shared_bias, self.width_bias, self.output_delta:
            parameter.requires_grad_(False)

    def forward(self) -> HeadWeights:
        start, change = self.start, self.weight + self.shared_weight
        # Centring keeps the gradient of what all tokens share out of the weights.
        bias_change = self.bias + self.shared_bias - (change * self.center).sum(dim=-1)
        scale = 1.0 if self.training else self.scale
        return start._replace(
            weight=start.weight + scale * change,
            bias=start.bias + scale * bias_change,
            width_bias=start.width_bias + scale * self.width_bias,
            output_delta=start.output_delta + scale * self.output_delta,
        )


class SpanObjective(nn.Module):
    """The loss of a batch in which either every example is pseudo-labelled or none is."""

    def __init__(
        self,
        backend: TorchBackend,
        heads: TrainableHeads,
        trie: PromptTrie,
        labels: Sequence[str],
        settings: SpanSettings,
    ) -> None:
        super().__init__()
        self.backend, self.heads = backend, heads
        self.trie, self.labels, self.settings = trie, labels, settings

    def forward(self, examples: Sequence[Example]) -> Tensor:
        settings, is_pseudo = self.settings, examples[0].is_pseudo_labelled
        texts, heads = [example.tokens for example in examples], self.heads()
        encoding = self.backend.encode_texts(texts, heads)
        margin = settings.guess_margin if is_pseudo else settings.margin
        result = compute_span_loss(
            score_spans(texts, encoding, heads), examples, [self.labels] * len(examples), margin
        )
        loss = result.loss
        if settings.template_loss_weight and not is_pseudo:
            candidates, is_gold = select_candidates(result, settings.hard_negatives)
            candidates[:, 0] //= heads.weight.shape[1]
            if len(candidates):
                scorer = PromptScorer(self.backend, self.trie, heads)
                log_likelihoods = scorer.score_candidates(detach_encoding(encoding), candidates)
                offsets = heads.prompt_offset[convert_like(candidates[:, 3].copy(), loss)]
                prompt_loss = compute_prompt_loss(log_likelihoods, offsets, is_gold)
                loss = loss + settings.template_loss_weight * prompt_loss
        return loss / len(examples)


def compute_span_loss(
    scores: Tensor, examples: Sequence[Example], labels: Sequence[Sequence[str]], margin: float
) -> SpanLoss:
    """Return the negative log-probability of the examples' segmentations.

    A type that an example was not labelled for takes no part in its loss.

    Args:
        scores: (examples * depths, tokens, widths, types)
        labels: For each example, the label of each type. Further types are padding.
        margin: Subtracted from gold spans' scores, in proportion to their probability.
    """
    depth_count = len(scores) // len(examples)
    is_excluded = np.ones((len(examples), scores.shape[3]), np.bool_)
    indices, values = [], []
    for row, (example, own) in enumerate(zip(examples, labels, strict=True)):
        annotated = example.annotated_labels
        is_excluded[row, : len(own)] = [not (annotated is None or x in annotated) for x in own]
        spans = example.spans if depth_count == 1 else _list_spans_by_depth(example)
        for start, end, label, probability, depth in spans:
            if end - start <= scores.shape[2]:
                indices.append(
                    (row * depth_count + depth, start, end - start - 1, own.index(label))
                )
                values.append(probability)
    targets = torch.zeros_like(scores)
    index = convert_like(np.array(indices, np.int64).reshape(-1, 4).T.copy(), scores)
    targets[tuple(index)] = convert_like(np.array(values, np.float32), scores)
    mask = convert_like(is_excluded.repeat(depth_count, axis=0)[:, None, None], scores)
    scores = scores.masked_fill(mask, MIN_SCORE)

    handicapped = scores.detach() - margin * targets
    lengths = np.repeat([len(example.tokens) for example in examples], depth_count)
    marginals = compute_marginals(handicapped, lengths)
    probabilities = marginals.compute_probabilities()
    value = float(marginals.log_partition.sum()) - (handicapped * targets).sum()
    # The gradient of the log partition is the marginals, so autograd need not trace the pass.
    gradient = (probabilities - targets) * (1 - _UNCERTAINTY_DISCOUNT * 4 * targets * (1 - targets))
    linear = (scores * gradient).sum()
    return SpanLoss(linear - linear.detach() + value, targets, probabilities)


def _list_spans_by_depth(example: Example) -> Sequence[Span]:
    """Depth 1 is the innermost segmentation, so it also has each span with none inside it.

    Otherwise a mention would be a negative example there wherever it stands alone.
    """
    if example.is_pseudo_labelled:
        return example.spans
    # A nested span follows its parent in reading order.
    pairs = zip_longest(example.spans, example.spans[1:])
    leaves = [s for s, after in pairs if not (s.depth or (after and after.depth))]
    return [*example.spans, *(span._replace(depth=1) for span in leaves)]


def select_candidates(result: SpanLoss, negative_count: int) -> tuple[Ints, Tensor]:
    """Return the gold spans and each row's likeliest errors: rival types and shifted boundaries.

    Returns:
        (candidates, 4) row, start, end and type; and (candidates,) true for the gold ones.
    """
    is_gold = result.targets > 0
    errors = result.probabilities.masked_fill(is_gold, 0.0).flatten(1)
    best = errors.topk(min(negative_count, errors.shape[1]))
    is_error = torch.zeros_like(errors, dtype=torch.bool)
    is_error.scatter_(1, best.indices, best.values > _MIN_NEGATIVE_PROBABILITY)
    indices = (is_gold | is_error.view_as(is_gold)).nonzero()
    candidates = to_numpy(indices).copy()
    candidates[:, 2] += candidates[:, 1] + 1
    return candidates, is_gold[tuple(indices.T)]


def compute_prompt_loss(log_likelihoods: Tensor, offsets: Tensor, is_gold: Tensor) -> Tensor:
    """Gold candidates' prompts should be likely, and errors' far below their type's offset."""
    logits = log_likelihoods - offsets + _RANKING_MARGIN
    ranking_loss = nn.functional.softplus(torch.where(is_gold, -logits, logits)).sum()
    return ranking_loss - _GENERATION_WEIGHT * (log_likelihoods * is_gold).sum()


def detach_encoding(encoding: Encoding) -> Encoding:
    """The encoder learns from the spans alone: the decoder's gradients cost it a point of F1."""
    return encoding._replace(states=encoding.states.detach())
