"""Every backbone as a Hugging Face BART: a BART as it is, or a BERT-family encoder copied in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import nn
from transformers import (
    AutoModel,
    AutoTokenizer,
    BartConfig,
    BartForConditionalGeneration,
    BertTokenizer,
)
from transformers.utils import logging as transformers_logging

from tpner.config import read_json
from tpner.errors import ModelError
from tpner.export.conversion import convert_bert_weights
from tpner.inference.subwords import SpecialTokenIds, SubwordTokenizer
from tpner.inference.weights import BART_DIRECTORY, BART_WEIGHTS

Bart = BartForConditionalGeneration

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta")


class Backbone(NamedTuple):
    bart: Bart
    subwords: SubwordTokenizer
    has_pretrained_decoder: bool


def load_backbone(directory: Path, *, decoder_layers: int) -> Backbone:
    """Load a Hugging Face or tpner model. `decoder_layers` sizes the decoder built for a BERT."""
    if (directory / BART_DIRECTORY).is_dir():
        return Backbone(load_trained_bart(directory), SubwordTokenizer.load(directory), True)
    model_type = read_json(directory / "config.json").get("model_type")
    if model_type != "bart" and model_type not in _BERT_FAMILY:
        raise ModelError(
            f"Backbone {directory} is of type {model_type!r}. "
            f"Use one of: bart, {', '.join(_BERT_FAMILY)}."
        )
    with _silence_transformers():
        # Chinese BART has a BERT vocabulary, for which AutoTokenizer may pick BART's class.
        reader: Any = BertTokenizer if (directory / "vocab.txt").is_file() else AutoTokenizer
        tokenizer = reader.from_pretrained(directory)
        if model_type == "bart":
            bart = load_bart(directory)
        else:
            bert = _read_weights(AutoModel, directory, add_pooling_layer=False)
            bart = _convert_bert(bert, tokenizer, decoder_layers)
    config = bart.config
    # Control tokens that a tokenizer class adds on top of the vocabulary are never produced here.
    if tokenizer.vocab_size > config.vocab_size or tokenizer.vocab_size < 0.9 * config.vocab_size:
        raise ModelError(
            f"Backbone {directory} has a vocabulary of {tokenizer.vocab_size} subwords but "
            f"{config.vocab_size} embeddings. Take the tokenizer and weights from one release."
        )
    ids = config.to_dict()
    special_ids = SpecialTokenIds(
        bos=ids["bos_token_id"],
        eos=ids["eos_token_id"],
        start=ids["decoder_start_token_id"],
        pad=ids["pad_token_id"],
        unknown=tokenizer.unk_token_id,
        mask=tokenizer.convert_tokens_to_ids(tokenizer.mask_token),
        max_length=config.max_position_embeddings,
    )
    subwords = SubwordTokenizer(tokenizer.backend_tokenizer, special_ids)
    subwords.tokenizer.no_padding()
    subwords.tokenizer.no_truncation()
    return Backbone(bart, subwords, has_pretrained_decoder=model_type == "bart")


def load_trained_bart(model_directory: Path) -> Bart:
    if not (model_directory / BART_WEIGHTS).is_file():
        raise ModelError(
            f"{model_directory} has no {BART_WEIGHTS}. A model exported with --8-bit runs only in "
            "ONNX Runtime on a CPU. Use the model that it was exported from, or copy it again."
        )
    return load_bart(model_directory / BART_DIRECTORY)


def load_bart(directory: Path) -> Bart:
    bart: Bart = _read_weights(Bart, directory)
    set_layer_norm_eps(bart)
    return bart


def save_bart(bart: Bart, directory: Path) -> None:
    """Unlike `save_pretrained`, this writes in every process of a distributed run."""
    directory.mkdir(exist_ok=True)
    bart.config.to_json_file(directory / "config.json")
    state, shared = bart.state_dict(), bart.model.shared.weight.detach()
    untied = {name: value for name, value in state.items() if value.data_ptr() != shared.data_ptr()}
    save_file(
        untied | {"model.shared.weight": shared}, directory / "model.safetensors", {"format": "pt"}
    )


def keep_layers(bart: Bart, *, encoder: int | None, decoder: int | None) -> None:
    """Keep this many of the lowest layers. None keeps all."""
    for stack, count in (bart.model.encoder, encoder), (bart.model.decoder, decoder):
        stack.layers = nn.ModuleList(list(stack.layers)[:count])
    bart.config.encoder_layers = len(bart.model.encoder.layers)
    bart.config.decoder_layers = len(bart.model.decoder.layers)


@torch.no_grad()
def prune_feed_forward(bart: Bart, size: int) -> None:
    """Keep the `size` units of each encoder layer whose weights have the largest norm."""
    layer: Any
    for layer in bart.model.encoder.layers:
        norms = layer.fc1.weight.norm(dim=1) * layer.fc2.weight.norm(dim=0)
        kept = norms.argsort(descending=True)[:size]
        layer.fc1.weight = nn.Parameter(layer.fc1.weight[kept])
        layer.fc1.bias = nn.Parameter(layer.fc1.bias[kept])
        layer.fc2.weight = nn.Parameter(layer.fc2.weight[:, kept].contiguous())
        layer.fc1.out_features = layer.fc2.in_features = bart.config.encoder_ffn_dim = len(kept)


def freeze_lower_layers(bart: Bart, layer_count: int) -> None:
    """Freeze the embeddings and the lowest encoder layers, a third of them at most."""
    encoder, decoder = bart.model.encoder, bart.model.decoder
    lower = list(encoder.layers)[: min(layer_count, len(encoder.layers) // 3)]
    for module in [bart.model.shared, *lower]:
        module.requires_grad_(False)
    for stack in encoder, decoder:
        stack.embed_positions.requires_grad_(False)
        stack.layernorm_embedding.requires_grad_(False)


def set_layer_norm_eps(bart: Bart) -> None:
    """BART has no such setting, and its fixed 1e-5 would change a copied BERT's states."""
    for module in bart.modules():
        if isinstance(module, nn.LayerNorm):
            module.eps = getattr(bart.config, "layer_norm_eps", module.eps)


def _read_weights(architecture: Any, directory: Path | None, **options: Any) -> Any:
    """Raise where transformers would initialize missing weights at random."""
    try:
        with _silence_transformers():
            model, report = architecture.from_pretrained(
                directory, dtype=torch.float32, output_loading_info=True, **options
            )
    except (SafetensorError, RuntimeError) as error:
        raise ModelError(
            f"The weights in {directory} are damaged ({error}). Copy them again."
        ) from error
    if missing := sorted(set(report["missing_keys"]) - {"final_logits_bias"}):
        raise ModelError(
            f"The weights in {directory} lack {missing[0]} and {len(missing) - 1} more. "
            "Take config.json and the weights from one release."
        )
    return model


def _convert_bert(bert: Any, tokenizer: Any, decoder_layers: int) -> Bart:
    source = bert.config
    first_position = 0 if source.model_type == "bert" else 2
    decoder_layers = min(decoder_layers, source.num_hidden_layers)
    config = {
        "vocab_size": source.vocab_size,
        "d_model": source.hidden_size,
        "max_position_embeddings": source.max_position_embeddings - first_position,
        "encoder_layers": source.num_hidden_layers,
        "decoder_layers": decoder_layers,
        "encoder_attention_heads": source.num_attention_heads,
        "decoder_attention_heads": source.num_attention_heads,
        "encoder_ffn_dim": source.intermediate_size,
        "decoder_ffn_dim": source.intermediate_size,
        "activation_function": source.hidden_act,
        "dropout": source.hidden_dropout_prob,
        "attention_dropout": source.attention_probs_dropout_prob,
        "layer_norm_eps": source.layer_norm_eps,
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.cls_token_id,
        "eos_token_id": tokenizer.sep_token_id,
        "forced_eos_token_id": tokenizer.sep_token_id,
        "decoder_start_token_id": tokenizer.sep_token_id,
    }
    weights = convert_bert_weights(
        {name: tensor.numpy() for name, tensor in bert.state_dict().items()},
        decoder_layers=decoder_layers,
        first_position=first_position,
    )
    state = {name: torch.tensor(array) for name, array in weights.items()}
    bart: Bart = _read_weights(Bart, None, config=BartConfig(**config), state_dict=state)
    set_layer_norm_eps(bart)
    return bart


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide transformers' progress bars, and its report on unused pre-training heads."""
    level = transformers_logging.get_verbosity()
    bars_enabled = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(level)
        if bars_enabled:
            transformers_logging.enable_progress_bar()
