"""The model in the loop: suggestions now, fine-tuning in the background, and saving."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from tpner.errors import TpnerError
from tpner.labelling.fine_tuning import FineTuner
from tpner.labelling.suggester import Suggester, TrainingData
from tpner.model import Model
from tpner.records import Entity

log = logging.getLogger(__name__)

_MIN_NEW_TEXTS = 20
_MIN_NEW_FRACTION = 0.25
"""A run starts when the new or corrected texts reach both minimums."""


@dataclass(frozen=True, kw_only=True)
class LearnerStatus:
    can_fine_tune: bool
    is_training: bool = False
    trained_text_count: int = 0
    is_saving: bool = False
    saved_directory: str | None = None
    saved_text_count: int = 0
    error: str | None = None


class Learner:
    """Thread-safe. No method waits for training.

    Args:
        model: The model to start from. With None, there is none until the first fine-tuning.
        fine_tuner: With None, accepted texts serve only as examples.
        output_directory: Where `save_model` writes. If it exists and `overwrite` is false, the
            first free name with a numeric suffix is used.
    """

    def __init__(
        self,
        model: Model | None,
        fine_tuner: FineTuner | None,
        output_directory: Path,
        *,
        overwrite: bool = False,
    ) -> None:
        self._model, self._fine_tuner = model, fine_tuner
        self._output_directory, self._overwrite = output_directory, overwrite
        self._lock = threading.RLock()
        self._executor = ThreadPoolExecutor(1, "fine-tuning")
        self._job: Future[None] | None = None
        self._is_closed = False
        self._data = self._attempted = TrainingData()
        learned = model.schema.types if model else {}
        self._initial_type_ids = {name: name for name in learned if learned[name].trained}
        self._trained = TrainingData(type_ids=self._initial_type_ids)
        self._suggester = Suggester(None, self._trained, self._data)
        self.status = LearnerStatus(can_fine_tune=fine_tuner is not None)

    def update_data(self, data: TrainingData) -> None:
        """Take in the accepted texts and the types, and start fine-tuning if enough is new."""
        with self._lock:
            if data.type_ids != self._data.type_ids:
                self._suggester = Suggester(self._model, self._trained, data)
            self._data = data
            previous = set(self._attempted.records)
            new_count = sum(record not in previous for record in data.records)
            if (
                self._fine_tuner
                and (self._job is None or self._job.done())
                and new_count >= max(_MIN_NEW_TEXTS, _MIN_NEW_FRACTION * len(previous))
                and any(record.entities for record in data.records)
            ):
                self._job = self._executor.submit(self._run_job, save=False)

    def get_model(self) -> Model | None:
        with self._lock:
            return self._suggester.get_model(self._data.records)

    def suggest_entities(self, text: str) -> list[Entity]:
        with self._lock:
            return self._suggester.suggest_entities(text, self._data.records)

    def save_model(self) -> None:
        """In the background, fine-tune on every accepted text and save the result."""
        with self._lock:
            if not self.status.is_saving:
                self.status = replace(self.status, is_saving=True, error=None)
                self._job = self._executor.submit(self._run_job, save=True)

    def wait_until_idle(self) -> None:
        if self._job:
            self._job.result()

    def close(self) -> None:
        self._is_closed = True
        if self._fine_tuner:
            self._fine_tuner.close()
        self._executor.shutdown(cancel_futures=True)

    def _run_job(self, *, save: bool) -> None:
        data, error = self._data, None
        try:
            if self._fine_tuner and data.version != self._trained.version:
                self._fine_tune(self._fine_tuner, data)
            if save:
                self._write_model(data)
        except Exception as cause:  # Labelling goes on, whatever failed.
            error = str(cause) or type(cause).__name__
            if not self._is_closed:
                log.error("Training or saving the model failed: %s", error)
        with self._lock:
            is_saving = self.status.is_saving and not save
            self.status = replace(self.status, is_training=False, is_saving=is_saving, error=error)

    def _fine_tune(self, fine_tuner: FineTuner, data: TrainingData) -> None:
        with self._lock:
            self._attempted, self.status = data, replace(self.status, is_training=True)
        # The initial model would pass on a renamed type under its old name, as a rival.
        is_renamed = any(
            i != name and i in self._initial_type_ids for name, i in data.type_ids.items()
        )
        model = fine_tuner.train_model(data.records, data.schema, use_backbone=not is_renamed)
        while True:
            # The new model is prepared outside the lock, and again if the types change meanwhile.
            current = self._data
            suggester = Suggester(model, data, current)
            suggester.suggest_entities("预热 warm-up", current.records)
            with self._lock:
                if current.type_ids == self._data.type_ids:
                    self._model, self._suggester, self._trained = model, suggester, data
                    self.status = replace(self.status, trained_text_count=len(data.records))
                    return

    def _write_model(self, data: TrainingData) -> None:
        if self._model is None:
            raise TpnerError("There is no model to save without fine-tuning.")
        model = self._model
        if not self._fine_tuner:
            model = model.with_types(data.schema).with_examples(data.records)
        directory = self._output_directory
        if not self._overwrite:
            numbered = (directory.with_name(f"{directory.name}-{number}") for number in count(2))
            directory = next(path for path in chain([directory], numbered) if not path.exists())
        model.save(directory, overwrite=self._overwrite)
        self._output_directory, self._overwrite = directory, True
        log.info("Saved the model in %s.", directory)
        with self._lock:
            self.status = replace(
                self.status, saved_directory=str(directory), saved_text_count=len(data.records)
            )
