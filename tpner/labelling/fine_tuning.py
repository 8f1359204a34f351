"""Fine-tuning in a child process of low priority, so that it never blocks the page."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tpner.errors import TpnerError
from tpner.model import Model, load
from tpner.records import Record
from tpner.registry import DEFAULT_METHOD, resolve_settings
from tpner.templates.schema import PartialSchema
from tpner.training.train import train

_NICENESS = 10
_KEPT_MODEL_COUNT = 2
"""The previous model may still be in use when the next one is loaded."""


class FineTuner:
    """Runs one `tpner.train` at a time. Its models live in a temporary directory until `close`."""

    def __init__(
        self,
        *,
        backbone: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        resolve_settings(DEFAULT_METHOD, settings or {})  # Reports an invalid setting now.
        self._device = device
        self._options = {"backbone": backbone, "settings": settings, "seed": seed, "device": device}
        self._workspace = tempfile.TemporaryDirectory(prefix="tpner-", ignore_cleanup_errors=True)
        self._model_directories: list[Path] = []
        self._lock = threading.Lock()
        self._process: ProcessPoolExecutor | None = None
        self._is_closed = False

    def train_model(
        self, records: Sequence[Record], schema: PartialSchema, *, use_backbone: bool = True
    ) -> Model:
        """Block until the model is trained and loaded."""
        options = self._options if use_backbone else self._options | {"backbone": None}
        with self._lock:
            if self._is_closed:
                raise TpnerError("The server is shutting down.")
            directory = Path(tempfile.mkdtemp(dir=self._workspace.name))
            # A new process each time returns torch's memory between runs.
            self._process = process = ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), initializer=_initialize_worker
            )
            future = process.submit(_train_and_save, records, schema, directory, options)
        try:
            future.result()
        finally:
            with self._lock:
                self._process = None
            process.shutdown()
        self._model_directories.append(directory)
        while len(self._model_directories) > _KEPT_MODEL_COUNT:
            shutil.rmtree(self._model_directories.pop(0), ignore_errors=True)
        return load(directory, device=self._device)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process:
                self._process.kill_workers()
        self._workspace.cleanup()


def _initialize_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops this process.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)


def _train_and_save(
    records: Sequence[Record], schema: PartialSchema, directory: Path, options: Mapping[str, Any]
) -> None:
    train(records, schema=schema, progress=False, **options).save(directory)
