"""`tpner split`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tpner.atomic import check_not_input, check_output_file, stage_directory
from tpner.cli import file_options, options
from tpner.formats import Reader, write

log = logging.getLogger(__name__)


@file_options.add_reader_options
def split(
    reader: Reader,
    data: Annotated[Path, typer.Argument(help="Labelled file.")],
    out: Annotated[Path, typer.Option(help="Directory for train.jsonl, dev.jsonl and test.jsonl.")],
    dev: Annotated[float, typer.Option(help="Share of the texts for dev.")] = 0.1,
    test: Annotated[float, typer.Option(help="Share of the texts for test.")] = 0.1,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Split labelled texts into train, dev and test, keeping duplicates together."""
    from tpner import splitting
    from tpner.cli.display import show_counts

    targets = {name: out / f"{name}.jsonl" for name in splitting.SPLIT_NAMES}
    for target in targets.values():
        check_not_input(target, file_options.list_input_files(data))
        check_output_file(target, overwrite=overwrite)
    splits = splitting.split_records(reader.read(data), dev=dev, test=test, seed=seed)
    replaced = [out.resolve() / target.name for target in targets.values()] if overwrite else []
    with stage_directory(out, lambda: replaced) as draft:
        for name, records in splits.items():
            write(records, draft / targets[name].name)
    show_counts(
        {name: splitting.count_types(records) for name, records in splits.items()},
        [len(records) for records in splits.values()],
    )
    for name, share in ("dev", dev), ("test", test):
        if share and not splits[name]:
            log.warning("Too few texts for %s. Raise --%s, or label more.", name, name)
