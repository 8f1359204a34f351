"""The training loop that all neural methods share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from torch import Tensor, nn
from transformers import get_linear_schedule_with_warmup

from tpner.errors import ConfigError
from tpner.nn.device import get_training_precision, report_out_of_memory
from tpner.progress import create_progress_bar
from tpner.settings import NetworkSettings
from tpner.training.checkpoint import Checkpoint
from tpner.training.memory import retain_freed_memory

type ParameterGroup = tuple[Iterable[nn.Parameter], float]
"""Parameters and their learning rate. Frozen ones are left out."""
type Step = Sequence[Sequence[Any]]
"""Batches whose mean losses are added."""


class Trainer:
    """Minimises `objective(batch)`. Under `accelerate launch`, processes share each batch.

    Args:
        on_epoch_end: Returns F1 on the dev set, if there is one. The best epoch's weights are kept.
        clipped_separately: Parameters with a loss of their own.
        before_step: Takes the share of the current run that is done.
    """

    def __init__(
        self,
        objective: nn.Module,
        groups: Sequence[ParameterGroup],
        settings: NetworkSettings,
        *,
        progress: bool,
        on_epoch_end: Callable[[], float | None] = lambda: None,
        clipped_separately: Iterable[nn.Parameter] = (),
        before_step: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._groups = [([p for p in own if p.requires_grad], rate) for own, rate in groups]
        self._parameters = [parameter for own, _ in self._groups for parameter in own]
        separate = set(clipped_separately)
        self._clip_groups = [[p for p in self._parameters if (p in separate) == x] for x in (0, 1)]
        self._settings, self._before_step, self._on_epoch_end = settings, before_step, on_epoch_end
        self._best_f1, self._best_weights = -1.0, list[Tensor]()

        device = self._parameters[0].device
        # Adapters set their own precision.
        is_mixed = settings.precision == "auto" and not settings.adapter_rank
        # accelerate keeps one precision for a whole process, unless its state is reset.
        AcceleratorState._reset_state(reset_partial_state=True)
        self._accelerator = Accelerator(
            cpu=device.type == "cpu",
            device_placement=False,
            mixed_precision=get_training_precision(device) if is_mixed else "no",
            # A batch with no span to prompt for leaves the decoder unused.
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        self._model = self._accelerator.prepare(objective)
        self.progress = progress and self._accelerator.is_main_process

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Enclose all runs. On exit, the network is unwrapped and has its best weights."""
        with retain_freed_memory(), report_out_of_memory("training", "Lower batch_size"):
            yield
        self._accelerator.unwrap_model(self._model, keep_fp32_wrapper=False).eval()
        self.restore_best()

    @contextmanager
    def enable_autocast(self) -> Iterator[None]:
        """Enable autocast with the training dtype."""
        with self._accelerator.autocast():
            yield

    def run_steps(
        self,
        epochs: Iterable[Iterable[Step]],
        step_count: int,
        description: str,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Take `step_count` steps, over which the learning rates rise and fall once.

        With `checkpoint`, `epochs` must start at its step, and it is saved after each epoch.
        """
        optimizer = torch.optim.AdamW(
            [{"params": own, "lr": rate, "initial_lr": rate} for own, rate in self._groups],
            weight_decay=self._settings.weight_decay,
            fused=True,
        )
        done = checkpoint.restore(optimizer) if checkpoint else 0
        # Counting from 1 keeps the first and the last step from having a rate of 0.
        warmup_steps = round(self._settings.warmup * step_count)
        schedule = get_linear_schedule_with_warmup(optimizer, warmup_steps, step_count + 1, done)
        prepared = self._accelerator.prepare(optimizer)
        with create_progress_bar(shown=self.progress) as bar:
            task = bar.add_task(description, total=step_count, completed=done)
            for epoch in epochs:
                self._model.train()
                for _, step in zip(range(step_count - done), epoch, strict=False):
                    self._before_step(done / step_count)
                    self._compute_gradients(step, done)
                    self._accelerator.unscale_gradients(prepared)
                    for group in filter(None, self._clip_groups):
                        nn.utils.clip_grad_norm_(group, self._settings.max_gradient_norm)
                    prepared.step()
                    prepared.zero_grad()
                    schedule.step()
                    done += 1
                    bar.advance(task)
                self._model.eval()
                if (f1 := self._on_epoch_end()) is not None and f1 >= self._best_f1:
                    self._best_f1 = f1
                    self._best_weights = [p.detach().clone() for p in self._parameters]
                if done == step_count:
                    return
                if checkpoint and self._accelerator.is_main_process:
                    checkpoint.save(optimizer, done)

    @torch.no_grad()
    def restore_best(self) -> None:
        for parameter, best in zip(self._parameters, self._best_weights, strict=False):
            parameter.copy_(best)

    def _compute_gradients(self, step: Step, step_index: int) -> None:
        accelerator = self._accelerator
        for batch in step:
            # Every process must take part, even if the batch has no item left for it.
            share = batch[accelerator.process_index :: accelerator.num_processes]
            weight = len(share) * accelerator.num_processes / len(batch)
            loss = weight * self._model(share or batch[:1])
            accelerator.backward(loss)
            if not loss.isfinite():
                raise ConfigError(
                    f"Training diverged at step {step_index}. Lower the learning rates."
                )
