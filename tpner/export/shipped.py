"""The weights in the package: adapters and heads, merged into their base model at first use."""

import hashlib
import logging
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import platformdirs
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from tpner.atomic import stage_directory
from tpner.config import read_json
from tpner.errors import ModelError
from tpner.export.conversion import Arrays, convert_bert_weights, normalize_bert_name
from tpner.inference.heads import read_arrays
from tpner.inference.weights import BART_CONFIG, BART_WEIGHTS
from tpner.settings import CHINESE_BERT

log = logging.getLogger(__name__)

type ShippedName = Literal["chinese", "power"]

ADAPTER_FILE = "adapter.safetensors"
WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "data" / "weights"
_BASE_FINGERPRINT = "ff8564a589f7789d"
_STACKS: dict[ShippedName, list[str]] = {"chinese": ["chinese"], "power": ["chinese", "power"]}
"""Directories of `WEIGHTS_DIRECTORY`. Later adapters are added, and later files replace earlier."""


def build_shipped_model(name: ShippedName, backbone: str | None = None) -> Path:
    """Return the cached model directory, which is built if it is missing.

    Args:
        backbone: A local copy of `CHINESE_BERT`, for a machine that cannot download it.
    """
    directory = get_cache_directory(name)
    if directory.is_dir():
        return directory

    from filelock import FileLock

    from tpner.export.onnx_export import export_graphs

    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(
        directory.with_name(f"{name}.lock")
    ):  # A second process waits, and then finds the result.
        if not directory.is_dir():
            base = _locate_base(backbone or CHINESE_BERT)
            log.info("Merging the %s weights into %s. This happens once.", name, directory)
            with stage_directory(directory, tuple) as draft:
                _merge_weights(base, _list_sources(name), draft)
                if find_spec("onnxruntime"):
                    export_graphs(draft, quantized=True)
    return directory


def get_cache_directory(name: ShippedName) -> Path:
    # A manifest holds the id of its weights, and the format version.
    manifests = b"".join((source / "model.json").read_bytes() for source in _list_sources(name))
    has_graphs = find_spec("onnxruntime") is not None
    key = hashlib.sha256(manifests + bytes([has_graphs])).hexdigest()[:12]
    cache = os.environ.get("TPNER_CACHE") or platformdirs.user_cache_dir("tpner")
    return Path(cache) / f"{name}-{key}"


def list_power_labels() -> set[str]:
    return set(read_json(WEIGHTS_DIRECTORY / "power" / "schema.json")["types"])


def is_base_model(directory: Path) -> bool:
    """Whether `directory` holds the weights that the shipped adapters were trained on."""
    return compute_weight_fingerprint(directory) == _BASE_FINGERPRINT


def compute_weight_fingerprint(directory: Path) -> str | None:
    """Hash a BERT's layer norms, which any further training would change."""
    try:
        with safe_open(directory / "model.safetensors", "numpy") as file:
            names = {normalize_bert_name(name): name for name in file.keys()}  # noqa: SIM118
            norms = sorted(name for name in names if name.endswith("output.LayerNorm.weight"))
            values = b"".join(file.get_tensor(names[name]).tobytes() for name in norms)
    except OSError, SafetensorError, TypeError:  # NumPy has no bfloat16.
        return None
    return hashlib.sha256(values).hexdigest()[:16]


def apply_adapter(weights: Arrays, adapter: Arrays) -> None:
    """Add the product of each pair of factors, `NAME.up` and `NAME.down`, to `NAME.weight`."""
    for module in {name.rpartition(".")[0] for name in adapter}:
        change = adapter[f"{module}.up"] @ adapter[f"{module}.down"]
        weights[f"{module}.weight"] = weights[f"{module}.weight"] + change


def _list_sources(name: ShippedName) -> list[Path]:
    return [WEIGHTS_DIRECTORY / part for part in _STACKS[name]]


def _locate_base(backbone: str) -> Path:
    from tpner.inference.hub import locate_backbone

    directory = locate_backbone(backbone)
    if not is_base_model(directory):
        raise ModelError(
            f"The shipped weights adapt {CHINESE_BERT}, and {backbone} has no model.safetensors "
            "with those weights. For another backbone, run `tpner pretrain` or `tpner train`."
        )
    return directory


def _merge_weights(base: Path, sources: list[Path], directory: Path) -> None:
    for source in sources:
        for file in source.rglob("*.*"):
            if file.name != ADAPTER_FILE:
                (directory / file.relative_to(source)).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, directory / file.relative_to(source))
    config = read_json(directory / BART_CONFIG)
    bert = {normalize_bert_name(k): v for k, v in read_arrays(base / "model.safetensors").items()}
    weights = convert_bert_weights(bert, decoder_layers=config["decoder_layers"])
    for source in sources:
        apply_adapter(weights, read_arrays(source / ADAPTER_FILE))
    kept = {
        name: array
        for name, array in weights.items()
        if not name.startswith("model.encoder.layers.")
        or int(name.split(".")[3]) < config["encoder_layers"]
    }
    save_file(kept, directory / BART_WEIGHTS, metadata={"format": "pt"})
