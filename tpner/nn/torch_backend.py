"""Runs TP-NER's networks in torch: for training, on a GPU, and in full precision."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from tpner.inference.backend import Encoding
from tpner.inference.batching import BatchFunction
from tpner.inference.heads import HeadWeights
from tpner.inference.prefix_tree import PrefixTreeBatch
from tpner.inference.subwords import SubwordTokenizer
from tpner.inference.weights import BART_DIRECTORY
from tpner.nn.backbone import Bart, save_bart
from tpner.nn.device import get_token_budget, report_out_of_memory, run_on_device
from tpner.nn.prompt_decoder import GenerativeDecoder, SpanDecoder
from tpner.nn.text_encoder import TextEncoder
from tpner.text.tokens import Tokens


class TorchBackend(nn.Module):
    """A `Backend`, and the `Weights` that it runs. Outside `map_batches` it keeps gradients."""

    def __init__(
        self,
        bart: Bart,
        decoder: SpanDecoder | GenerativeDecoder,
        subwords: SubwordTokenizer,
        device: torch.device,
        *,
        full_precision: bool,
    ) -> None:
        super().__init__()
        self.bart, self.encoder, self.decoder = bart, TextEncoder(bart), decoder
        self.subwords, self.device, self.full_precision = subwords, device, full_precision
        self.node_budget = get_token_budget(device)
        with report_out_of_memory("loading the model"):
            self.to(device).eval()

    def map_batches[Result](
        self, texts: Sequence[Tokens], function: BatchFunction[Result]
    ) -> list[Result]:
        budget = get_token_budget(self.device)
        return run_on_device(
            texts, function, self.device, budget=budget, full_precision=self.full_precision
        )

    def convert_heads(self, heads: HeadWeights) -> HeadWeights:
        return heads.map_arrays(lambda array: torch.tensor(array, device=self.device))

    def encode_texts(self, texts: Sequence[Tokens], heads: HeadWeights | None = None) -> Encoding:
        batch = self.subwords.encode_batch(texts)
        states = self.encoder(batch).float()
        # Half precision is too coarse for these: a bias cancels most of each product.
        with torch.autocast(self.device.type, enabled=False):
            projections = states @ heads.weight.flatten(0, -2).T if heads else None
        return Encoding(batch, states, projections)

    def score_prompts(
        self, encoding: Encoding, trees: PrefixTreeBatch, heads: HeadWeights | None = None
    ) -> Tensor:
        log_likelihoods: Tensor = self.decoder(encoding, trees, heads)
        return log_likelihoods

    def save(self, directory: Path) -> None:
        save_bart(self.bart, directory / BART_DIRECTORY)
        if isinstance(self.decoder, SpanDecoder):
            self.decoder.save_pointer(directory)
