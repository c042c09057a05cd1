"""`skyspot ground`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import Duration, NoBrowser

Out = Annotated[
    Path | None, Option(help="Add the objects to a .jsonl, .csv, .geojson, .kml or .gpx file.")
]
Port = Annotated[
    int | None, Option(min=0, max=65535, help="The page's port. Default: 8550, or a free one.")
]
SigningKey = Annotated[
    str | None, Option(help="A file with the MAVLink 2 signing passphrase, or 64 hex digits.")
]


def ground(
    url: Annotated[
        str, Argument(help="udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD.")
    ],
    out: Out = None,
    tiles: Annotated[Path | None, Option(help="An offline map: a raster .mbtiles file.")] = None,
    receive_only: Annotated[
        bool, Option("--receive-only", help="Send nothing, as on a port that QGC forwards to.")
    ] = False,
    signing_key: SigningKey = None,
    host: Annotated[
        str, Option(help="Where the page is served. 0.0.0.0 opens it to the whole network.")
    ] = "127.0.0.1",
    port: Port = None,
    duration: Duration = None,
    no_browser: NoBrowser = False,
) -> None:
    """Receive objects, show them on a map and save them."""
    from edge.console import console, live_view
    from edge.ground.server import PageServer
    from edge.ground.site import Site
    from edge.ground.situation import Situation
    from edge.ground.station import Station, open_browser
    from edge.ground.tiles import Tiles
    from edge.ground.view import render
    from edge.mavlink.framing import load_signing_key
    from edge.mavlink.transport import open_transport
    from edge.stopping import stop_on_signals

    with ExitStack() as stack:
        offline_map = stack.enter_context(closing(Tiles(tiles))) if tiles else None
        site = Site(Situation(), offline_map, receive_only)
        transport = stack.enter_context(closing(open_transport(url)))
        server = stack.enter_context(closing(PageServer(site, host, port)))
        station = Station(transport, site, out, stack, load_signing_key(signing_key))
        stop = stack.enter_context(stop_on_signals(duration))
        console.print(f"Listening on {url}. The map is at {server.url} and Ctrl-C stops.")
        if not no_browser:
            open_browser(server.url)
        with live_view(lambda: render(site.situation)):
            station.listen(stop)
