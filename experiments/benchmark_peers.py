"""The taggers that tpner is timed against: Hugging Face's pipeline, and ONNX Runtime in int8.

Both run BERT-base with an untrained head, since weights do not change their time. Run as a script,
it is what a user of either would write: `benchmark_peers.py PEER DIRECTORY < texts > results`.
"""

import json
import sys
from pathlib import Path

import numpy as np

BATCH = 16
MAX_SUBWORDS = 512
TAGS = ["O", *(f"{prefix}-{kind}" for kind in range(10) for prefix in "BI")]


def prepare_peers(backbone, directory):
    """Save the tagger, and its int8 graph as ONNX Runtime's own tools fuse and quantise it."""
    import torch
    from onnx import TensorProto
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    tagger = AutoModelForTokenClassification.from_pretrained(
        backbone, id2label=dict(enumerate(TAGS))
    ).eval()
    with torch.no_grad():  # Like a trained head, it leaves most tokens outside entities.
        tagger.classifier.bias[0] = 1.0
    tagger.save_pretrained(directory)
    AutoTokenizer.from_pretrained(backbone).save_pretrained(directory)

    tagger.set_attn_implementation("eager")
    ids, names = torch.ones(2, 8, dtype=torch.long), ["input_ids", "attention_mask"]
    axes = {name: {0: "texts", 1: "subwords"} for name in [*names, "logits"]}
    plain = directory / "float.onnx"
    torch.onnx.export(
        tagger,
        (ids, torch.tril(ids, 6)),
        plain,
        input_names=names,
        output_names=["logits"],
        dynamic_axes=axes,
        dynamo=False,
    )
    shape = tagger.config.num_attention_heads, tagger.config.hidden_size
    optimize_model(str(plain), "bert", *shape).save_model_to_file(str(plain))
    quantize_dynamic(
        plain,
        directory / "int8.onnx",
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
    plain.unlink()


def load_pipeline(directory):
    import transformers

    tag = transformers.pipeline(
        "token-classification",
        str(directory),
        aggregation_strategy="simple",
        device="cpu",
        stride=32,
    )

    def predict(texts):
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        entities = dict(zip(order, tag([texts[i] for i in order], batch_size=BATCH), strict=True))
        return [
            [(e["start"], e["end"], e["entity_group"]) for e in entities[i]]
            for i in sorted(entities)
        ]

    return predict


def load_int8_tagger(directory):
    import onnxruntime
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(
        directory / "int8.onnx", providers=["CPUExecutionProvider"]
    )
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.enable_truncation(MAX_SUBWORDS, stride=32)

    def predict(texts):
        windows = [
            (number, window)
            for number, whole in enumerate(tokenizer.encode_batch(texts))
            for window in [whole, *whole.overflowing]
        ]
        windows.sort(key=lambda pair: len(pair[1]))
        entities = [[] for _ in texts]
        size = BATCH if len(windows[-1][1]) < MAX_SUBWORDS else 1  # Full windows are fastest alone.
        for start in range(0, len(windows), size):
            batch = windows[start : start + size]
            ids = np.zeros((len(batch), len(batch[-1][1])), dtype=np.int64)
            for row, (_, window) in zip(ids, batch, strict=True):
                row[: len(window)] = window.ids
            (logits,) = session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids)})
            for tags, (number, window) in zip(logits.argmax(-1).tolist(), batch, strict=True):
                tagged = zip(window.offsets, tags, strict=False)
                entities[number] += [(*offsets, TAGS[tag]) for offsets, tag in tagged if tag]
        return entities

    return predict


PEERS = {"pipeline": load_pipeline, "int8": load_int8_tagger}

if __name__ == "__main__":
    action, directory = sys.argv[1], Path(sys.argv[2])
    if action == "prepare":
        prepare_peers(sys.argv[3], directory)
    else:
        for entities in PEERS[action](directory)(sys.stdin.read().splitlines()):
            print(json.dumps(entities))
