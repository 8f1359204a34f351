"""The model directory: versioned JSON that all methods share, beside each method's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tpner.atomic import check_writable_directory, stage_directory
from tpner.calibration import Calibration
from tpner.config import Config, read_json, write_json
from tpner.errors import ModelError, TpnerError
from tpner.inference.recognizer import LoadRequest, Recognizer
from tpner.inference.weights import BART_WEIGHTS, ENCODER_GRAPH, POINTER_FILE
from tpner.migration import FORMAT_VERSION, MANIFEST_FILE, migrate_directory, migrate_manifest
from tpner.registry import FAMILIES
from tpner.templates.schema import Schema
from tpner.text.segments import Segmenter
from tpner.text.windows import Windowing

_SCHEMA_FILE, _FINGERPRINTS_FILE = "schema.json", "fingerprints.json"
_SHARED_FILES = (MANIFEST_FILE, _SCHEMA_FILE, _FINGERPRINTS_FILE)


class DistillationReport(Config):
    """A student beside its teacher, on texts that it did not learn from."""

    learned_texts: int
    held_out_texts: int
    agreement: float
    """F1 of the student's entities, with the teacher's as the truth."""
    texts_a_second: float
    teacher_texts_a_second: float


class Manifest(Config):
    format_version: int = FORMAT_VERSION
    tpner_version: str
    weights_id: str
    """Random, and new whenever the weights change."""
    method: str
    family: str
    settings: dict[str, Any]
    """All of them, so that a later change of defaults leaves this model as it is."""
    seed: int
    windowing: Windowing
    segmenter: Segmenter = Segmenter()
    calibration: Calibration
    distillation: DistillationReport | None = None


class Metadata(NamedTuple):
    manifest: Manifest
    schema: Schema
    fingerprints: frozenset[str]


def check_model_target(path: Path, *, overwrite: bool) -> None:
    """Raise if a model cannot be saved in `path`, or would replace a file without permission."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if _read_manifest(path) is None:
            raise ModelError(f"{path} exists and is not a model. Choose a new directory.")
        if not overwrite:
            raise ModelError(
                f"{path} already holds a model. Choose a new directory, or pass --overwrite."
            )
        reserved = {path / name for spec in FAMILIES.values() for name in spec.file_names}
        for file in sorted(reserved.difference(_list_model_files(path))):
            if file.exists():
                raise ModelError(
                    f"{file} is not part of the model in {path}, but a new model may need its "
                    "name. Move it, or choose a new directory."
                )
    check_writable_directory(path)


@contextmanager
def stage_model(path: Path, metadata: Metadata, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft directory for a recognizer's files. Only a model's own files are replaced."""
    check_model_target(path, overwrite=overwrite)
    with stage_directory(path, lambda: _list_model_files(path.resolve()) * overwrite) as draft:
        write_json(draft / MANIFEST_FILE, metadata.manifest.model_dump(mode="json"))
        write_json(draft / _SCHEMA_FILE, metadata.schema.model_dump(mode="json"))
        write_json(draft / _FINGERPRINTS_FILE, sorted(metadata.fingerprints))
        yield draft


def remove_full_precision(directory: Path) -> None:
    """Leave only the files that ONNX Runtime needs."""
    if not (directory / ENCODER_GRAPH).is_file():
        raise ModelError("This model has no ONNX graphs. Only the method tpner has 8-bit weights.")
    for name in BART_WEIGHTS, POINTER_FILE:
        (directory / name).unlink(missing_ok=True)


def is_model_directory(directory: Path) -> bool:
    return _read_manifest(directory) is not None


def open_model_directory(directory: Path) -> Path:
    """Return `directory`, or a temporary copy in the current format if it is in an older one."""
    if (values := _read_manifest(directory)) is None:
        cause = f"it has no tpner {MANIFEST_FILE}" if directory.is_dir() else "no such directory"
        raise ModelError(f"{directory} is not a model: {cause}. Give the --out of `tpner train`.")
    if values["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ModelError(
            f"{directory} is in format {values['format_version']}, and this tpner reads formats up "
            f"to {FORMAT_VERSION}. Upgrade tpner."
        )
    if values["format_version"] == FORMAT_VERSION:
        return directory
    with _report_damage(directory):
        return migrate_directory(directory)


def read_metadata(directory: Path) -> Metadata:
    directory = open_model_directory(directory)
    with _report_damage(directory):
        return Metadata(
            Manifest.parse(read_json(directory / MANIFEST_FILE), source=directory / MANIFEST_FILE),
            Schema.parse(read_json(directory / _SCHEMA_FILE), source=directory / _SCHEMA_FILE),
            frozenset(read_json(directory / _FINGERPRINTS_FILE)),
        )


def load_recognizer(request: LoadRequest, manifest: Manifest) -> Recognizer:
    with _report_damage(request.directory):
        spec, source = FAMILIES[manifest.family], request.directory / MANIFEST_FILE
        settings = spec.settings_class.parse(manifest.settings, source=source)
        recognizer: Recognizer = spec.import_function("load")(request, settings)
        return recognizer


def _list_model_files(directory: Path) -> list[Path]:
    """Return the files that tpner wrote in `directory`, if it holds a model."""
    if (values := _read_manifest(directory)) is None:
        return []
    with _report_damage(directory):
        spec = FAMILIES[migrate_manifest(values)["family"]]
    return [directory / name for name in (*_SHARED_FILES, *spec.file_names)]


def _read_manifest(directory: Path) -> dict[str, Any] | None:
    """Return None if there is no manifest, or if the file of that name is another program's."""
    path = directory / MANIFEST_FILE
    values = read_json(path) if path.is_file() else None
    is_ours = isinstance(values, dict) and {"format_version", "tpner_version"} <= values.keys()
    return values if is_ours else None


@contextmanager
def _report_damage(directory: Path) -> Iterator[None]:
    try:
        yield
    except TpnerError, ImportError, MemoryError:
        raise
    except Exception as error:  # tokenizers and safetensors raise nothing narrower.
        raise ModelError(
            f"The model in {directory} is incomplete or damaged ({error}). Copy it again, whole."
        ) from error
