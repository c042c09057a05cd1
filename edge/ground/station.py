"""The ground side put together: the receiver, the file and the page."""

import os
import sys
import threading
import webbrowser
from contextlib import ExitStack, closing
from pathlib import Path

from edge.ground.output import ReportFile
from edge.ground.receiver import Receiver
from edge.ground.site import Site
from edge.mavlink.transport import Transport
from edge.stopping import Stop


class Station:
    def __init__(
        self,
        transport: Transport,
        site: Site,
        out: Path | None,
        stack: ExitStack,
        key: bytes | None = None,
    ) -> None:
        self._receiver = Receiver(transport, site.situation, key, site.receive_only)
        self._file = stack.enter_context(closing(ReportFile(out, site.situation))) if out else None

    def listen(self, stop: Stop) -> None:
        self._receiver.listen(stop, self._file.save_when_due if self._file else lambda: None)


def open_browser(url: str) -> None:
    # With no display, Python would start a text browser over the terminal view.
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
