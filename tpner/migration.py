"""Opening model directories of older format versions. The original is never changed."""

import hashlib
import logging
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tpner.config import read_json, write_json
from tpner.inference.heads import HEADS_FILE, HeadWeights
from tpner.inference.span_arithmetic import PARTS
from tpner.inference.weights import BART_WEIGHTS, POINTER_FILE, RECORD_FILE
from tpner.registry import FAMILIES

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MANIFEST_FILE = "model.json"
_FORMAT_1_FAMILIES = {
    "pointed": "span",
    "spelled": "generative",
    "pointed-tagger": "bert-tagger",
    "spelled-tagger": "bert-tagger",
}


def migrate_manifest(values: dict[str, Any]) -> dict[str, Any]:
    if values["format_version"] != 1:
        return values
    family = _FORMAT_1_FAMILIES.get(values["family"], values["family"])
    settings = dict(values["settings"])
    if settings.get("adapter_rank"):
        del settings["learning_rate"]  # It had no effect.
    if family == "span":
        del settings["word_features"], settings["decoder_learning_rate"]
        settings["pretrained"] = False
    return values | {"format_version": FORMAT_VERSION, "family": family, "settings": settings}


def migrate_directory(directory: Path) -> Path:
    """Return a copy in the current format, which lasts until the process ends."""
    family = migrate_manifest(read_json(directory / MANIFEST_FILE))["family"]
    names = [MANIFEST_FILE, "schema.json", "fingerprints.json", *FAMILIES[family].file_names]
    statuses = {name: (directory / name).stat() for name in names if (directory / name).is_file()}
    signature = tuple((name, s.st_size, s.st_mtime_ns) for name, s in statuses.items())
    return Path(_create_copy(directory.resolve(), signature).name)


@cache
def _create_copy(
    source: Path, signature: tuple[tuple[str, int, int], ...]
) -> TemporaryDirectory[str]:
    copy = TemporaryDirectory(prefix="tpner-", ignore_cleanup_errors=True)
    directory = Path(copy.name)
    for name, *_ in signature:
        (directory / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, directory / name)
    original = read_json(directory / MANIFEST_FILE)
    weights_id = hashlib.sha256(ascii([source, signature]).encode()).hexdigest()[:32]
    write_json(directory / MANIFEST_FILE, migrate_manifest(original) | {"weights_id": weights_id})
    if original["family"] in ("pointed", "spelled"):
        record = read_json(directory / RECORD_FILE)
        check = record["quantization"] = record.pop("quantisation")
        write_json(directory / RECORD_FILE, record)
    if original["family"] == "pointed":
        log.info("Converting %s from format 1. `tpner export` saves the result.", source)
        _migrate_heads(directory, word_features=original["settings"]["word_features"])
        if check:  # Format 1's graphs had the types as constants.
            from tpner.export.onnx_export import export_graphs

            export_graphs(directory, quantized=check["passed"])
    return copy


def _migrate_heads(directory: Path, *, word_features: bool) -> None:
    """Fold the enumerator's typed and shared layers into one, and move the pointer to its file."""
    old = load_file(directory / HEADS_FILE)
    center, output_ids = old["enumerator.centre"], old["output.ids"]
    weight = old["enumerator.typed.weight"].reshape(PARTS, -1, len(center)).swapaxes(0, 1)
    weight = weight + old["enumerator.shared.weight"]
    bias = old["enumerator.typed.bias"].reshape(PARTS, -1).T + old["enumerator.shared.bias"]
    feature_bias = (weight @ old["enumerator.features.weight"].T).swapaxes(1, 2)
    with safe_open(directory / BART_WEIGHTS, "numpy") as file:
        embeddings = file.get_tensor("model.shared.weight")[output_ids]
    HeadWeights(
        weight=weight[:, None],
        bias=(bias - weight @ center)[:, None],
        context=np.zeros((len(weight), len(center)), np.float32),
        prompt_offset=np.zeros(len(weight), np.float32),
        width_bias=old["enumerator.width_bias"],
        output_ids=output_ids,
        output_delta=old["output.rows"] - embeddings,
        word_feature_bias=feature_bias if word_features else None,
    ).save(directory)
    pointer = {
        f"projection.{name}": old[f"pointer.projection.{name}"] for name in ("weight", "bias")
    }
    save_file(pointer | {"center": old["pointer.centre"]}, directory / POINTER_FILE)
