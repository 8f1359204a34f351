"""A BERT-family encoder's weights under BART's names."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]

_LAYER_NAMES = {
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "self_attn_layer_norm": "attention.output.LayerNorm",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
    "final_layer_norm": "output.LayerNorm",
}
_CROSS_ATTENTION_NAMES = {
    f"encoder_attn.{x}_proj": _LAYER_NAMES[f"self_attn.{x}_proj"] for x in "qkv"
}


def normalize_bert_name(name: str) -> str:
    """Map a checkpoint's tensor name to that of `BertModel`."""
    name = name.removeprefix("bert.")
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def convert_bert_weights(bert: Arrays, *, decoder_layers: int, first_position: int = 0) -> Arrays:
    """Return a BART whose encoder computes what `bert` does, and whose decoder copies its top.

    Args:
        first_position: The first used row of the position table: 0 for BERT, 2 for RoBERTa.
    """
    embeddings = bert["embeddings.word_embeddings.weight"]
    size = embeddings.shape[1]
    positions = bert["embeddings.position_embeddings.weight"][first_position:]
    positions = positions + bert["embeddings.token_type_embeddings.weight"][0]
    bart = {
        "model.shared.weight": embeddings,
        "final_logits_bias": np.zeros((1, len(embeddings)), np.float32),
    }

    def copy_module(target: str, source: str) -> None:
        for parameter in "weight", "bias":
            bart[f"{target}.{parameter}"] = bert[f"{source}.{parameter}"]

    layer_count = sum(name.endswith("intermediate.dense.weight") for name in bert)
    for stack, count, names in [
        ("model.encoder", layer_count, _LAYER_NAMES),
        ("model.decoder", decoder_layers, _LAYER_NAMES | _CROSS_ATTENTION_NAMES),
    ]:
        # BART has two unused rows before its first position.
        bart[f"{stack}.embed_positions.weight"] = np.pad(positions, [(2, 0), (0, 0)])
        copy_module(f"{stack}.layernorm_embedding", "embeddings.LayerNorm")
        for index, source_index in enumerate(range(layer_count - count, layer_count)):
            for target, source in names.items():
                copy_module(
                    f"{stack}.layers.{index}.{target}", f"encoder.layer.{source_index}.{source}"
                )
    for index in range(decoder_layers):
        # Cross-attention is new, so its output starts at zero and leaves the copied layer intact.
        prefix = f"model.decoder.layers.{index}.encoder_attn"
        bart[f"{prefix}.out_proj.weight"] = np.zeros((size, size), np.float32)
        bart[f"{prefix}.out_proj.bias"] = np.zeros(size, np.float32)
        bart[f"{prefix}_layer_norm.weight"] = np.ones(size, np.float32)
        bart[f"{prefix}_layer_norm.bias"] = np.zeros(size, np.float32)
    return bart
