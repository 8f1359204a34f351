"""`tpner mine-topics`"""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tpner
from tpner.cli import file_options, options
from tpner.errors import ConfigError
from tpner.formats import Reader
from tpner.records import Record

if TYPE_CHECKING:
    from tpner.lda.discovery import DiscoveredTopics
    from tpner.lda.topics import Topics

log = logging.getLogger(__name__)

_DEFAULT_TOPIC_COUNT = 12
_MAX_EXAMPLE_LENGTH = 150


@file_options.add_reader_options
def mine_topics(
    reader: Reader,
    data: Annotated[
        Path | None,
        typer.Argument(help="Labelled or raw texts. By default, the bundled power set."),
    ] = None,
    topic_count: Annotated[
        int | None,
        typer.Option(
            "--topics",
            min=1,
            help=f"Find this many topics, ignoring labels. For raw texts, {_DEFAULT_TOPIC_COUNT}.",
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Words for each type or topic.")] = 10,
    output: Annotated[
        Path | None, typer.Option(help="For raw texts: write each row with its topic.")
    ] = None,
    overwrite: options.Overwrite = False,
    unlabelled: options.Unlabelled = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Mine topic words for each entity type, or find the topics of raw texts, with LDA."""
    from tpner import bundled
    from tpner.settings import PromptSettings

    settings = PromptSettings.parse(options.read_settings(config, assignments), source="Settings")
    miner_options: dict[str, Any] = {
        "top": top,
        "settings": settings.lda.model_dump(),
        "seed": seed,
    }
    if output:
        _check_output(output, [data, unlabelled, config], overwrite=overwrite)
    if data:
        records = reader.read(data, "optional")
    elif unlabelled:  # The bundled types would say nothing about the user's texts.
        records, unlabelled = reader.read(unlabelled, "ignored"), None
    else:
        log.info("No DATA: using %s.", bundled.DESCRIPTION)
        records = bundled.power_set("train")
    texts = reader.texts(unlabelled) if unlabelled else []

    if topic_count is None and any(record.entities for record in records):
        if output:
            raise ConfigError("--output writes the topics of raw texts. Add --topics N.")
        _print_type_topics(tpner.mine_topics(records, unlabelled=texts, **miner_options), as_json)
        return
    topic_count = topic_count or _DEFAULT_TOPIC_COUNT
    result = tpner.discover_topics([*records, *texts], topics=topic_count, **miner_options)
    if output:
        tpner.write(_add_topic_fields(records, result), output, overwrite=overwrite)
    if str(output) != "-":
        _print_discovered_topics(result, as_json)


def _check_output(output: Path, inputs: list[Path | None], *, overwrite: bool) -> None:
    from tpner.atomic import check_not_input, check_output_file
    from tpner.formats.writer import resolve_output_format

    if resolve_output_format(output) in ("conll", "inline"):
        raise ConfigError(f"{output} cannot hold a topic column. Write .xlsx, .csv or .jsonl.")
    check_not_input(output, inputs)
    check_output_file(output, overwrite=overwrite)


def _add_topic_fields(records: Sequence[Record], result: DiscoveredTopics) -> Iterator[Record]:
    """Add `topic` and `topic_words`. Input fields of those names get the prefix `input_`."""
    words = {topic.number: " ".join(w.word for w in topic.words[:3]) for topic in result.topics}
    for record, number in zip(records, result.assignments, strict=False):
        added = {"topic": number, "topic_words": words.get(number or 0)}
        fields = {}
        for name, value in record.fields.items():
            if name in added:
                while name in record.fields:
                    name = f"input_{name}"
            fields[name] = value
        yield replace(record, fields=fields | added)


def _print_type_topics(topics: Topics, as_json: bool) -> None:
    from tpner.lda.topics import serialize_topics

    if as_json:
        typer.echo(serialize_topics(topics))
        return
    for label, words in topics.items():
        typer.echo(f"{label}\t{' '.join(word.word for word in words)}")


def _print_discovered_topics(result: DiscoveredTopics, as_json: bool) -> None:
    if unassigned_count := result.assignments.count(None):
        log.info("%d of %d texts have no topic.", unassigned_count, len(result.assignments))
    if as_json:
        rows = [topic.to_dict() for topic in result.topics]
        typer.echo(json.dumps(rows, ensure_ascii=False, indent=2))
        return
    for topic in result.topics:
        words = " ".join(word.word for word in topic.words)
        typer.echo(f"{topic.number}\t{topic.share:.1%}\t{words}")
        for example in topic.examples:
            line = "".join(c if c.isprintable() else " " for c in example[:_MAX_EXAMPLE_LENGTH])
            typer.echo(f"\t\t{line}{'…' * (len(example) > _MAX_EXAMPLE_LENGTH)}")
