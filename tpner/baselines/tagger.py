"""Every neural tagger: embeddings side by side, a stack of layers, and a decoder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tpner.baselines.decoder import Decoder
from tpner.baselines.embeddings import Contextual, Lookup, WordFeatures
from tpner.baselines.encoders import build_layer
from tpner.baselines.settings import TaggerSettings
from tpner.baselines.tags import TagSet
from tpner.config import read_json, write_json
from tpner.inference.recognizer import LoadRequest
from tpner.nn.device import get_token_budget, report_out_of_memory, run_on_device, select_device
from tpner.text.spans import Span
from tpner.text.tokens import Tokens


class Tagger(nn.Module):
    """`vocabularies` has the keys of each lookup table: "tokens" if no backbone, and "bigrams"."""

    def __init__(
        self,
        settings: TaggerSettings,
        labels: Sequence[str],
        backbone: Contextual | None,
        vocabularies: Mapping[str, Sequence[str]],
    ) -> None:
        super().__init__()
        self.backbone, self.vocabularies = backbone, vocabularies
        self.full_precision = settings.precision == "full"
        sizes = {"tokens": settings.vector_size, "bigrams": (settings.vector_size + 1) // 2}
        self.lookups = {
            kind: Lookup(kind, keys, size=sizes[kind], unknown_rate=settings.unknown_rate)
            for kind, keys in vocabularies.items()
        }
        tables: list[Lookup | WordFeatures] = [*self.lookups.values()]
        if settings.word_features:
            tables.append(WordFeatures())
        self.tables = nn.ModuleList(tables)
        size = sum(table.size for table in tables) + (backbone.size if backbone else 0)
        self.layers = nn.ModuleList()
        for name in settings.encoder:
            self.layers.append(build_layer(name, size, settings.hidden_size, heads=settings.heads))
            size = settings.hidden_size
        self.dropout = nn.Dropout(settings.dropout)
        tags = TagSet(labels, settings.scheme)
        self.decoder = Decoder(size, tags, crf=settings.decoder == "crf")

    @property
    def device(self) -> torch.device:
        return self.decoder.emit.weight.device

    def forward(self, texts: Sequence[Tokens]) -> Tensor:
        """Emissions (texts, tokens, tags)."""
        parts = [self.backbone, *self.tables] if self.backbone else self.tables
        states = torch.cat([part(texts) for part in parts], dim=-1)
        lengths = torch.tensor([len(tokens) for tokens in texts], device=self.device)
        mask = torch.arange(states.shape[1], device=self.device) < lengths[:, None]
        for layer in self.layers:
            states = layer(self.dropout(states), mask)
        emissions: Tensor = self.decoder(self.dropout(states))
        return emissions

    def predict_spans(self, texts: Sequence[Tokens], min_score: float) -> list[list[Span]]:
        def decode(batch: Sequence[Tokens]) -> list[list[Span]]:
            return self.decoder.build_lattice(self(batch), list(map(len, batch))).decode_spans()

        # With no backbone the time loops cost most, and wide batches share them.
        budget = get_token_budget(self.device) * (1 if self.backbone else 4)
        return run_on_device(
            texts, decode, self.device, budget=budget, full_precision=self.full_precision
        )

    def save(self, directory: Path) -> None:
        if self.backbone:
            self.backbone.save_layout(directory)
        # Copies, because cuDNN keeps all of an LSTM's weights in one block of memory.
        weights = {name: weight.cpu() for name, weight in self.state_dict().items()}
        save_file(weights, directory / "tagger.safetensors")
        saved = {"labels": self.decoder.tags.labels, "vocabularies": self.vocabularies}
        write_json(directory / "tagger.json", saved)


def load_recognizer(request: LoadRequest, settings: TaggerSettings) -> Tagger:
    directory, device = request.directory, select_device(request.device)
    backbone = None if settings.backbone is None else Contextual.load_layout(directory)
    tagger = Tagger(settings, backbone=backbone, **read_json(directory / "tagger.json"))
    tagger.load_state_dict(load_file(directory / "tagger.safetensors"), assign=True)
    tagger.full_precision |= request.full_precision
    with report_out_of_memory("loading the model"):
        return tagger.to(device).eval()
