"""BART's encoder."""

from torch import Tensor, nn

from tpner.inference.subwords import SubwordBatch
from tpner.nn.backbone import Bart
from tpner.nn.layers import apply_attention, apply_feed_forward, build_layout, embed_rows


class TextEncoder(nn.Module):
    def __init__(self, bart: Bart) -> None:
        super().__init__()
        self.encoder = bart.model.encoder

    def forward(self, batch: SubwordBatch) -> Tensor:
        """Return (subwords, hidden)."""
        rows = embed_rows(self.encoder, batch.ids, batch.positions)
        layout = build_layout(batch.offsets, rows.device)
        for layer in self.encoder.layers:
            rows = apply_feed_forward(
                layer, apply_attention(layer, "self_attn", rows, rows, layout)
            )
        return rows
