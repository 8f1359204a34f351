"""The files that training fixes: the networks' weights and their ONNX graphs."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Self

from tpner.config import Config, read_json, write_json
from tpner.errors import ModelError

log = logging.getLogger(__name__)

BART_DIRECTORY = "bart"
BART_CONFIG, BART_WEIGHTS = "bart/config.json", "bart/model.safetensors"
POINTER_FILE, TYPE_ENCODER_FILE = "pointer.safetensors", "type_encoder.safetensors"
ENCODER_GRAPH, DECODER_GRAPH, GRAPH_DATA = "encoder.onnx", "decoder.onnx", "graph_weights.bin"
RECORD_FILE, TOPICS_FILE = "weights.json", "topics.json"
FULL_PRECISION_FILES = (BART_CONFIG, "bart/generation_config.json", BART_WEIGHTS, POINTER_FILE)
WEIGHT_FILES = (*FULL_PRECISION_FILES, ENCODER_GRAPH, DECODER_GRAPH, GRAPH_DATA)


class QuantizationCheck(Config):
    """A comparison of the 8-bit graphs with the weights that they came from."""

    texts: int
    agreement: float
    """Twice the score that both give to the same entities, over the sum of all their scores."""
    seconds: float
    full_precision_seconds: float
    passed: bool
    """If false, the graphs are in full precision."""


class TrainingRecord(Config):
    max_width: int
    prompts: list[str]
    """The filled templates that the weights were made for."""
    quantization: QuantizationCheck | None = None

    @classmethod
    def load(cls, directory: Path, prompts: list[str]) -> Self:
        """Read the record, and warn if `prompts` differ from the recorded ones."""
        record = cls.parse(read_json(directory / RECORD_FILE), source=directory / RECORD_FILE)
        if prompts != record.prompts:
            log.warning(
                "The wording or topic words in %s were edited after training, so their prompts "
                "will score low. Train again with --schema and --topics.",
                directory,
            )
        return record

    def save(self, directory: Path) -> None:
        write_json(directory / RECORD_FILE, self.model_dump())


class Weights(Protocol):
    def save(self, directory: Path) -> None: ...


class StoredWeights:
    """Weights on disk. A backend reads only the files that it needs."""

    def __init__(self, directory: Path, owner: TemporaryDirectory[str] | None = None) -> None:
        self.directory = directory.resolve()
        self._owner = owner
        self._signatures = self._read_signatures()

    @classmethod
    def create_temporary(cls, write_files: Callable[[Path], None]) -> Self:
        """Call `write_files` on a directory that is removed together with the result."""
        owner = TemporaryDirectory(prefix="tpner-", ignore_cleanup_errors=True)
        return cls(Path(owner.name), owner).update(write_files)

    def update(self, write_files: Callable[[Path], None]) -> Self:
        """Call `write_files` on the directory, and return this object."""
        write_files(self.directory)
        self._signatures = self._read_signatures()
        return self

    def is_unchanged(self) -> bool:
        return self._read_signatures() == self._signatures

    def save(self, directory: Path) -> None:
        if not self.is_unchanged():
            raise ModelError(f"{self.directory} has changed since it was loaded. Load it again.")
        for name in self._signatures:
            (directory / name).parent.mkdir(exist_ok=True)
            shutil.copy2(self.directory / name, directory / name)

    def _read_signatures(self) -> dict[str, tuple[int, int]]:
        paths = {name: self.directory / name for name in WEIGHT_FILES}
        statuses = {name: path.stat() for name, path in paths.items() if path.is_file()}
        return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}
