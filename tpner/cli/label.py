"""`tpner label`"""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tpner.atomic import check_not_input, check_writable_directory
from tpner.cli import file_options, options, server_options
from tpner.cli.suggest import create_zero_shot_model
from tpner.errors import DataError
from tpner.formats import Reader
from tpner.templates.schema import GivenType, PartialSchema, read_schema

if TYPE_CHECKING:
    from tpner.model import Model

log = logging.getLogger(__name__)


@file_options.add_reader_options
def label(
    reader: Reader,
    texts: Annotated[Path, typer.Argument(help="File of texts to label.")],
    output: Annotated[
        Path, typer.Option(help="The .jsonl file of accepted texts. An existing one is resumed.")
    ],
    types: options.TypeNames = None,
    schema: options.SchemaFile = None,
    model_directory: Annotated[
        Path | None, typer.Option("--model", help="Model to start from, instead of type names.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Directory for the saved model. By default OUTPUT-model.")
    ] = None,
    exclude: Annotated[
        list[Path] | None,
        typer.Option(help="File of texts not to show, such as the test set; repeatable."),
    ] = None,
    random: Annotated[
        bool, typer.Option("--random", help="Show texts in random order, as a test set requires.")
    ] = False,
    fine_tune: Annotated[bool, typer.Option(help="Fine-tune in the background.")] = True,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    host: server_options.Host = "127.0.0.1",
    port: server_options.Port = 8000,
    api_key: server_options.ApiKey = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Save over a model in --out, not beside it.")
    ] = False,
) -> None:
    """Label texts in the browser, with suggestions that learn from each correction."""
    server_options.check_server_options(host, api_key)
    from tpner.labelling.app import create_labelling_app
    from tpner.labelling.fine_tuning import FineTuner
    from tpner.labelling.learner import Learner
    from tpner.labelling.session import Session
    from tpner.labelling.store import LabelStore
    from tpner.model import load
    from tpner.registry import DEFAULT_METHOD
    from tpner.serving.transport import run_server
    from tpner.storage import check_model_target
    from tpner.suggestion import deduplicate_records

    check_not_input(output, [texts, *(exclude or ())])
    out = out or output.with_name(f"{output.stem}-model")
    check_writable_directory(out)
    if overwrite:
        check_model_target(out, overwrite=True)
    excluded = [r for path in exclude or () for r in Reader().stream(path, "partial")]
    pool = deduplicate_records(reader.stream(texts, "partial"), exclude=excluded)
    if not pool:
        raise DataError(f"{texts} has no text to label: all are blank or excluded.")
    model = load(model_directory, device=device) if model_directory else None
    fine_tuner = None
    if fine_tune and find_spec("torch") is None:
        log.warning("Fine-tuning is off, since it needs the extra `train`.")
    elif fine_tune:
        is_backbone = model and model.manifest.method == DEFAULT_METHOD
        fine_tuner = FineTuner(
            backbone=str(model_directory) if is_backbone else None,
            settings=options.read_settings(config, assignments),
            seed=seed,
            device=device,
        )

    definitions = _define_types(model, schema)
    names = options.parse_type_names(types) or list(definitions.types or ())
    input_labels = {e.label for record in pool for e in record.entities if e.score is None}
    store = LabelStore(output, [*names, *sorted(input_labels)])
    try:
        # The session replaces this placeholder by its own types, which the page may yet add.
        placeholder = PartialSchema(language=definitions.language, types={"实体": GivenType()})
        model = model or create_zero_shot_model(pool, placeholder, device=device)
        learner = Learner(model, fine_tuner, out, overwrite=overwrite)
        session = Session(pool, store, learner, definitions, is_random=random, seed=seed)
    except BaseException:
        store.close()
        raise
    log.info("%d texts to label, and %d accepted in %s.", len(pool), len(store.records), output)
    log.info("Open http://%s:%d in a browser.", f"[{host}]" if ":" in host else host, port)
    run_server(create_labelling_app(session, api_key=api_key), host=host, port=port)


def _define_types(model: Model | None, path: Path | None) -> PartialSchema:
    """Combine the definitions of the types in `model` with the schema file, which wins."""
    schema = read_schema(path) if path else PartialSchema()
    if model is None:
        return schema
    rules, learned = model.schema.rules, model.schema.types
    types = {
        label: GivenType(
            **(
                learned[label].model_dump(include=set(GivenType.model_fields))
                if label in learned
                else {}
            ),
            words=rules.words.get(label, ()),
            patterns=rules.patterns.get(label, ()),
            values=rules.values.get(label, {}),
            normalize=rules.normalizers.get(label),
        )
        for label in model.labels
    }
    return schema.model_copy(update={"types": types | (schema.types or {})})
