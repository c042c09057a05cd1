"""The status socket. It has its own thread, so it answers while inference hangs."""

import fcntl
import json
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

from edge.console import console
from edge.service.status import ServiceStatus, is_own_user, short_address

RETRY_SECONDS = 1.0


class StatusServer:
    """Whoever holds the lock beside the socket owns it. A second run waits its turn."""

    def __init__(self, path: Path, describe: Callable[[], ServiceStatus]) -> None:
        self._path, self._describe = path, describe
        self._held = ExitStack()
        self._closing, self._closed = socket.socketpair()
        self._listener: socket.socket | None = None
        if obstacle := self._claim():
            console.print(f"No status is served at {path}: {obstacle}.", style="yellow")
        self._thread = threading.Thread(target=self._serve, name="status", daemon=True)
        self._thread.start()

    def _claim(self) -> str:
        """What is in the way, if anything."""
        path = self._path
        try:
            with ExitStack() as held:
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
                held.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if path.is_socket():  # of a run that was killed
                    path.unlink()
                listener = held.enter_context(socket.socket(socket.AF_UNIX))
                os.fchmod(listener.fileno(), 0o600)
                with short_address(path) as address:
                    listener.bind(address)
                held.callback(path.unlink, missing_ok=True)
                listener.listen()
                listener.setblocking(False)
                self._listener, self._held = listener, held.pop_all()
        except BlockingIOError:
            return "another `skyspot run` answers there"
        except OSError as error:
            return f"{error.strerror or error}. Set SKYSPOT_SOCKET to another path"
        return ""

    def _serve(self) -> None:
        while True:
            watched = [self._closed, *filter(None, [self._listener])]
            ready = select.select(watched, [], [], RETRY_SECONDS)[0]
            if self._closed in ready:
                return
            if ready:
                with suppress(OSError), ready[0].accept()[0] as connection:
                    if is_own_user(connection):
                        answer = json.dumps(asdict(self._describe())).encode()
                        connection.send(answer, socket.MSG_DONTWAIT)
            elif not (self._listener and os.path.exists(self._path)):
                self._release()
                self._claim()

    def _release(self) -> None:
        self._listener = None
        with suppress(OSError):
            self._held.close()

    def close(self) -> None:
        self._closing.close()
        self._thread.join()
        self._closed.close()
        self._release()
