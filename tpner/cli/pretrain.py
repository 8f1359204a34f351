"""`tpner pretrain`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tpner.cli import file_options, options
from tpner.formats import Reader

log = logging.getLogger(__name__)


@file_options.add_reader_options
def pretrain(
    reader: Reader,
    out: Annotated[Path, typer.Option(help="Directory for the pre-trained model.")],
    corpus: Annotated[
        list[Path] | None,
        typer.Argument(
            help="TOML files of tasks, directories of those, or labelled files of one task each. "
            "By default, the bundled corpus."
        ),
    ] = None,
    method: Annotated[str, typer.Option(help="tpner or tpner-paper.")] = "tpner",
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train on many tasks, so that types need only a name. Repeat a stopped command to resume."""
    import tpner
    from tpner.bundled import CORPUS_DIRECTORY
    from tpner.storage import check_model_target
    from tpner.training.corpus import read_corpus

    check_model_target(out, overwrite=overwrite)
    tasks = read_corpus(corpus or [CORPUS_DIRECTORY], reader)
    settings = options.read_settings(config, assignments)
    checkpoint = out.resolve().with_name(f"{out.resolve().name}.checkpoint.safetensors")
    model = tpner.pretrain(
        tasks,
        method=method,
        backbone=backbone,
        settings=settings,
        checkpoint=checkpoint,
        seed=seed,
        device=device,
    )
    if options.is_main_process():
        options.save_model(model, out, overwrite=overwrite)
        checkpoint.unlink(missing_ok=True)
        log.info("Saved the model in %s. Use it as --backbone, or as --model with --types.", out)
