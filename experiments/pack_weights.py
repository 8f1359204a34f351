"""Reduce a model to what the package ships: its change from its base, as low-rank factors.

python experiments/pack_weights.py MODEL --base BASE --out tpner/data/weights/NAME

BASE is the directory of bert-base-chinese, or of the model that MODEL was trained from.
"""

import argparse
import filecmp
import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from tpner.config import read_json
from tpner.export.conversion import convert_bert_weights, normalize_bert_name
from tpner.export.shipped import ADAPTER_FILE
from tpner.inference.heads import read_arrays
from tpner.inference.weights import BART_CONFIG, BART_WEIGHTS


def read_base_weights(base, decoder_layers):
    if (base / BART_WEIGHTS).is_file():
        return read_arrays(base / BART_WEIGHTS)
    bert = {normalize_bert_name(k): v for k, v in read_arrays(base / "model.safetensors").items()}
    return convert_bert_weights(bert, decoder_layers=decoder_layers)


def factorize_changes(weights, base_weights, rank):
    """Adapters were merged at this rank, so a truncated SVD recovers them."""
    factors = {}
    for name, weight in weights.items():
        change = torch.from_numpy(weight - base_weights[name])
        if not change.any():
            continue
        left, values, right = torch.svd_lowrank(change, q=rank + 8)
        scale = values[:rank].sqrt()
        up, down = left[:, :rank] * scale, (right[:, :rank] * scale).T
        if (change - up @ down).norm() > 0.01 * change.norm():
            raise SystemExit(f"{name} has changed by more than an adapter of rank {rank}.")
        module = name.removesuffix(".weight")
        factors |= {f"{module}.up": up.numpy(), f"{module}.down": down.numpy()}
    return factors


def save_half_precision(arrays, path):
    halved = {k: v.astype(np.float16) if v.dtype == np.float32 else v for k, v in arrays.items()}
    save_file({name: np.ascontiguousarray(array) for name, array in halved.items()}, path)
    path.chmod(0o644)


def pack_weights(model, base, output_directory):
    base_weights = read_base_weights(base, read_json(model / BART_CONFIG)["decoder_layers"])
    rank = read_json(model / "model.json")["settings"]["adapter_rank"]
    factors = factorize_changes(read_arrays(model / BART_WEIGHTS), base_weights, rank)
    output_directory.mkdir(parents=True)
    save_half_precision(factors, output_directory / ADAPTER_FILE)
    is_stacked = (base / BART_WEIGHTS).is_file()
    if not is_stacked:
        (output_directory / BART_CONFIG).parent.mkdir()
        shutil.copyfile(model / BART_CONFIG, output_directory / BART_CONFIG)
    for file in [*model.glob("*.json"), *model.glob("*.safetensors")]:
        if file.suffix == ".json":
            if not (is_stacked and filecmp.cmp(file, base / file.name, shallow=False)):
                shutil.copyfile(file, output_directory / file.name)
        elif file.name == "heads.safetensors":
            shutil.copyfile(file, output_directory / file.name)
        elif not is_stacked:  # Training leaves a pre-trained pointer and type encoder as they are.
            save_half_precision(load_file(file), output_directory / file.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--base", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    pack_weights(arguments.model, arguments.base, arguments.out)
