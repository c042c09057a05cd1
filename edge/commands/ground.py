"""`skyspot ground`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import Duration, NoBrowser

Out = Annotated[
    Path | None, Option(help="Add the reports to a .jsonl, .csv, .geojson or .kml file.")
]


def ground(
    url: Annotated[
        str, Argument(help="udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD.")
    ],
    out: Out = None,
    duration: Duration = None,
    no_browser: NoBrowser = False,
) -> None:
    """Receive detections, show them and save them."""
    from edge.console import console, live_view
    from edge.ground.output import ReportFile
    from edge.ground.receiver import Receiver
    from edge.ground.view import render
    from edge.mavlink.transport import open_transport
    from edge.stopping import stop_on_signals

    with ExitStack() as stack:
        transport = stack.enter_context(closing(open_transport(url)))
        receiver = Receiver(
            transport, stack.enter_context(closing(ReportFile(out))) if out else None
        )
        stop = stack.enter_context(stop_on_signals(duration))
        console.print(f"Listening on {url}. Ctrl-C stops.")
        with live_view(lambda: render(receiver)):
            receiver.listen(stop)
