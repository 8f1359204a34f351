"""Options that `serve` and `label` share."""

from typing import Annotated

import typer

from tpner.extras import require_extra

Host = Annotated[str, typer.Option(help="Address to listen on. Any but loopback needs an API key.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="Port to listen on.")]
ApiKey = Annotated[
    str | None,
    typer.Option(envvar="TPNER_API_KEY", help="Key that clients send as a Bearer token."),
]


def check_server_options(host: str, api_key: str | None) -> None:
    for module in "fastapi", "uvicorn":
        require_extra(module, extra="serve")
    from tpner.serving.security import check_listen_address

    check_listen_address(host, api_key)
