"""The web page's HTTP server."""

import errno
import ipaddress
import socket
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from edge.errors import UserError
from edge.ground.site import Site

DEFAULT_PORT = 8550
# The page can reach no other host but this one, and asks it only when the operator says so.
POLICY = (
    "default-src 'self'; img-src 'self' data: https://tile.openstreetmap.org; "
    "frame-ancestors 'none'"
)


class PageServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would let two servers share a port
    request_queue_size = 64

    def __init__(self, site: Site, host: str = "127.0.0.1", port: int | None = None) -> None:
        """With no `port`, it takes the usual one, or any free one if that is in use."""
        self.site, self.host = site, host
        for choice in (DEFAULT_PORT, 0) if port is None else (port,):
            try:
                super().__init__((host, choice), _Handler)
                break
            except OSError as error:
                if port is not None or error.errno not in (errno.EADDRINUSE, errno.EACCES):
                    raise UserError(
                        f"Cannot serve the page at {host}:{choice}: {error.strerror}. "
                        "Choose another --host or --port."
                    ) from None
        threading.Thread(target=self.serve_forever, args=[0.1], name="page", daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://{self.host.replace('0.0.0.0', '127.0.0.1')}:{self.server_address[1]}/"

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # browsers drop the requests that they need no more
            super().handle()

    def do_GET(self) -> None:
        if not self._is_own_page():
            self._reply(HTTPStatus.FORBIDDEN)
        elif content := self.server.site.get(self.path.partition("?")[0]):
            self._reply(HTTPStatus.OK, *content)
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if not self._is_own_page():
            self._reply(HTTPStatus.FORBIDDEN)
        else:
            self._reply(HTTPStatus.OK if self.server.site.post(self.path) else HTTPStatus.NOT_FOUND)

    def _is_own_page(self) -> bool:
        """Another site that is open in the same browser must neither read nor change anything."""
        host = self.headers.get("Host", "")
        if self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return False
        try:
            name, own = urlsplit(f"//{host}").hostname or "", socket.gethostname().lower()
            if name not in ("localhost", self.server.host.lower(), own, f"{own}.local"):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    def _reply(self, status: HTTPStatus, media_type: str = "text/plain", body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": media_type,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": POLICY,
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The terminal shows the situation."""
