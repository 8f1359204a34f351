"""Locating a backbone's files: in a directory, in the download cache, or on the model hub."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from tpner.errors import ModelError

log = logging.getLogger(__name__)

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json")
_TOKENIZER_FILES = (
    *_VOCABULARY_FILES,
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
)
_PROBE_TIMEOUT_SECONDS = 10


def locate_backbone(backbone: str) -> Path:
    """Return the directory of `backbone`, a path or a hub name. Download it if it is not cached."""
    directory = Path(backbone).expanduser()
    if directory.is_dir():
        return _validate_directory(directory)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w([\w.-]*\w)?", backbone, re.ASCII):
        raise _create_unknown_error(backbone)
    with suppress(errors.HFValidationError, ModelError):  # Not cached, or only in part.
        if isinstance(config_path := hub.try_to_load_from_cache(backbone, "config.json"), str):
            return _validate_directory(Path(config_path).parent)
    return _validate_directory(_download_backbone(backbone))


def _validate_directory(directory: Path) -> Path:
    if (directory / "model.json").is_file():
        if (directory / "bart").is_dir():
            return directory
        raise ModelError(f"{directory} is a trained tagger. Only a TP-NER model can be a backbone.")
    for names in [("config.json",), _WEIGHT_FILES, _VOCABULARY_FILES]:
        if not any((directory / name).is_file() for name in names):
            raise ModelError(
                f"{directory} is not a backbone: it has no {' or '.join(names)}. "
                "Pass the directory of a Hugging Face BERT or BART, with its tokenizer."
            )
    return directory


def _download_backbone(backbone: str) -> Path:
    """Download file by file: `snapshot_download` needs `/api` routes, which a mirror may lack."""
    try:
        # One short request first: the download itself retries for minutes on a blocked network.
        config_url = hub.hf_hub_url(backbone, "config.json")
        hub.get_hf_file_metadata(config_url, timeout=_PROBE_TIMEOUT_SECONDS)
        log.info("Downloading %s from %s.", backbone, constants.ENDPOINT)
        directory = Path(hub.hf_hub_download(backbone, "config.json")).parent
        # The weights come last, so that their presence marks a complete download.
        for name in *_TOKENIZER_FILES, *_WEIGHT_FILES:
            if _download_if_present(backbone, name) and name in _WEIGHT_FILES:
                break
        return directory
    except Exception as error:  # The hub's HTTP client, and so its errors, differ between releases.
        if isinstance(error, errors.HFValidationError) or _get_status(error) in (401, 403, 404):
            raise _create_unknown_error(backbone) from error
        cause = str(error).partition("\n")[0]
        raise ModelError(
            f"Cannot download {backbone} from {constants.ENDPOINT} "
            f"({type(error).__name__}: {cause}). "
            "To use a mirror, set HF_ENDPOINT, for example to https://hf-mirror.com. "
            "With no network, copy the backbone's directory here and pass --backbone DIRECTORY."
        ) from error


def _download_if_present(backbone: str, filename: str) -> bool:
    try:
        hub.hf_hub_download(backbone, filename)
    except errors.EntryNotFoundError as error:
        if _get_status(error) != 404:
            raise
        return False
    return True


def _get_status(error: Exception) -> int | None:
    """Return the HTTP status behind `error`. A mirror's bare 404 arrives as its cause."""
    for candidate in error, error.__cause__:
        if isinstance(candidate, errors.HfHubHTTPError):
            return candidate.response.status_code
    return None


def _create_unknown_error(backbone: str) -> ModelError:
    return ModelError(
        f"Unknown backbone {backbone!r}: it is not a directory, and {constants.ENDPOINT} does "
        "not serve it. Pass --backbone a directory, or a hub name such as "
        "google-bert/bert-base-chinese."
    )
