"""The `serve` command."""

import sys
from typing import Annotated

from typer import Option

from ontolore.interfaces.cli.console import print_result
from ontolore.interfaces.cli.options import (
    JsonOption,
    KbOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app()


@app.command()
def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65_535, help="0 selects a free port.")] = 8000,
    token: Annotated[
        str | None, Option(metavar="SECRET", envvar="ONTOLORE_TOKEN", help="The bearer token that clients must send.")
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Reject corrections and rule changes.")] = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Serve the web page, the JSON API and SPARQL, until interrupted."""
    from ontolore.interfaces.http import server
    from ontolore.supervisor.server_lore import ServerLore

    lore = ServerLore(kb, allow_teachers=False, read_only=read_only)

    def print_urls(url: str) -> None:
        urls = {"url": url, "sparql": f"{url}/sparql", "openapi": f"{url}/openapi.json"}
        message = f"Serving {lore.folder} at {url} (SPARQL at /sparql, the API at /openapi.json)."
        print_result(urls, as_json=as_json, text=message)
        sys.stdout.flush()

    server.run_server(lore, host, port, token, print_urls, verbose=verbose)
