"""The state of a long run, so that the same command can resume it."""

import logging
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from tpner.atomic import check_output_file, stage_file
from tpner.errors import ConfigError

log = logging.getLogger(__name__)


class Checkpoint:
    """A safetensors file of an optimizer's parameters and state.

    Args:
        run_key: Identifies the data, settings and seed. Another run's file is refused.
    """

    def __init__(self, path: Path, run_key: str) -> None:
        check_output_file(path, overwrite=True)
        self.path, self.run_key, self.step = path, run_key, 0
        if path.exists():
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            if metadata.get("run_key") != run_key:
                raise ConfigError(
                    f"{path} is the checkpoint of a run with other data, settings or seed. "
                    "Repeat that run to resume it, or delete the file."
                )
            self.step = int(metadata["step"])

    def save(self, optimizer: torch.optim.Optimizer, step: int) -> None:
        tensors: dict[str, Tensor] = {}
        for index, parameter in enumerate(_list_parameters(optimizer)):
            state = {"value": parameter.detach(), **optimizer.state.get(parameter, {})}
            tensors |= {f"{index}.{name}": tensor for name, tensor in state.items()}
        with stage_file(self.path, overwrite=True) as draft:
            save_file(tensors, draft, {"run_key": self.run_key, "step": str(step)})
        log.info("Saved step %d in %s.", step, self.path)

    @torch.no_grad()
    def restore(self, optimizer: torch.optim.Optimizer) -> int:
        """Load the file, if there was one, and return the number of steps that are done."""
        if self.step:
            log.info("Resuming from step %d in %s.", self.step, self.path)
            parameters = _list_parameters(optimizer)
            for key, tensor in load_file(self.path).items():
                index, _, name = key.partition(".")
                parameter = parameters[int(index)]
                if name == "value":
                    parameter.copy_(tensor)
                else:
                    optimizer.state[parameter][name] = tensor.to(parameter.device, copy=True)
        return self.step


def _list_parameters(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
