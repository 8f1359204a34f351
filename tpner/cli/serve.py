"""`tpner serve`"""

from typing import Annotated

import typer

from tpner.cli import options, server_options


def serve(
    model_directory: options.ModelDirectory = None,
    types: options.TypeNames = None,
    schema: options.RulesFile = None,
    host: server_options.Host = "127.0.0.1",
    port: server_options.Port = 8000,
    api_key: server_options.ApiKey = None,
    max_characters: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="Limit for all the texts of one request.")
    ] = 20_000,
    threshold: options.Threshold = None,
    device: options.Device = "auto",
    full_precision: options.FullPrecision = False,
) -> None:
    """Answer POST /predict over HTTP, with a page at / to try the model on."""
    server_options.check_server_options(host, api_key)
    from tpner.serving.app import create_app
    from tpner.serving.transport import run_server

    model = options.open_model(
        model_directory,
        types=types,
        schema=schema,
        threshold=threshold,
        device=device,
        full_precision=full_precision,
    )
    model.predict(["预热 warm-up"] * 16)  # Keeps lazy initialisation out of the first requests.
    app = create_app(model, api_key=api_key, max_characters=max_characters)
    run_server(app, host=host, port=port)
