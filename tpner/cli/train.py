"""`tpner train`"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tpner.cli import file_options, options
from tpner.formats import Reader
from tpner.records import Record

log = logging.getLogger(__name__)


@file_options.add_reader_options
def train(
    reader: Reader,
    out: Annotated[Path, typer.Option(help="Directory for the model.")],
    data: Annotated[
        list[Path] | None, typer.Argument(help="Labelled files. With --types there need be none.")
    ] = None,
    types: options.TypeNames = None,
    all_types_labelled: Annotated[
        bool,
        typer.Option(
            "--all-types-labelled",
            help="Every file was labelled for every type, also for those that do not occur in it.",
        ),
    ] = False,
    method: Annotated[str, typer.Option(help="tpner, tpner-paper, bert, crf, ...")] = "tpner",
    backbone: options.Backbone = None,
    schema: options.SchemaFile = None,
    topics: Annotated[
        Path | None, typer.Option(help="Topic words, as from `mine-topics --json`.")
    ] = None,
    dev: Annotated[
        Path | None, typer.Option(help="Labelled file that picks the epoch and calibrates scores.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on labelled texts."""
    import tpner
    from tpner.storage import check_model_target

    check_model_target(out, overwrite=overwrite)
    # Input is read before `tpner.train` imports the model libraries, so a mistake shows at once.
    files = {path: reader.read(path) for path in data or ()}
    records = (
        [r for own in files.values() for r in own] if all_types_labelled else _merge_files(files)
    )
    dev_records = reader.read(dev) if dev else []
    raw_texts = reader.texts(unlabelled) if unlabelled else []
    settings = options.read_settings(config, assignments)
    model = tpner.train(
        records,
        method=method,
        backbone=backbone,
        schema=options.read_given_types(types, schema),
        topics=topics,
        dev=dev_records,
        unlabelled=raw_texts,
        settings=settings,
        seed=seed,
        device=device,
    )
    if options.is_main_process():
        options.save_model(model, out, overwrite=overwrite)
        log.info("Saved a %s model of %d types in %s.", method, len(model.schema.types), out)


def _merge_files(files: dict[Path, list[Record]]) -> list[Record]:
    """A record that does not say otherwise was labelled for the types that occur in its file."""
    labels = {
        path: frozenset(e.label for r in own for e in r.entities) for path, own in files.items()
    }
    all_labels = frozenset[str]().union(*labels.values())
    merged = []
    for path, records in files.items():
        # A file with no entity at all is one of negative examples.
        if not labels[path] or labels[path] == all_labels:
            merged += records
            continue
        log.info(
            "%s has no mention of %s, so it is taken as not labelled for that. If it was, pass "
            "--all-types-labelled.",
            *(path, ", ".join(sorted(all_labels - labels[path]))),
        )
        merged += [replace(r, annotated_labels=r.annotated_labels or labels[path]) for r in records]
    return merged
