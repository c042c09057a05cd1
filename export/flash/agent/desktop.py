"""The desktop as the agent sees it: it may vanish at any moment, and without a word."""

import os
import select
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from edge.errors import UserError
from export.flash.agent.wire import Lost, Wire

SILENT_SECONDS = 60
POLL_SECONDS = 0.2


class Desktop:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire

    def say(self, text: str) -> None:
        with suppress(Lost):
            self.wire.send(say=text)

    def step(self, name: str) -> None:
        """No step starts unless the desktop is still there to hear of it."""
        signal.alarm(SILENT_SECONDS)
        self.wire.send(step=name)
        self.wire.receive()
        signal.alarm(0)

    def fetch(self, name: str, size: int, path: Path) -> None:
        signal.alarm(SILENT_SECONDS)
        self.wire.send(want=name)
        with path.open("wb") as file:
            for chunk in self.wire.read(size):
                signal.alarm(SILENT_SECONDS)
                file.write(chunk)
        signal.alarm(0)

    def pause(self) -> None:
        # The desktop speaks only when asked, so anything to read is the end of the connection.
        if select.select([self.wire.incoming], [], [], POLL_SECONDS)[0]:
            raise Lost

    def run(
        self,
        command: Sequence[str | Path],
        guard: Callable[[], object],
        failure: str,
        environment: Mapping[str, str] | None = None,
        statuses: Sequence[int] = (0,),
    ) -> str:
        """A command's stdout. Its stderr is passed on, and it is killed if `guard` raises."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=messages,
                env={**os.environ, **(environment or {})},
                cwd="/",
                start_new_session=True,
            )
            told, last, status = 0, deque([""], maxlen=1), None
            try:
                while status is None:
                    guard()
                    self.pause()
                    status = child.poll()
                    news = os.pread(messages.fileno(), 1 << 20, told)
                    news = news[: news.rfind(b"\n") + 1]
                    told += len(news)
                    for line in filter(str.strip, news.decode(errors="replace").splitlines()):
                        self.say(line)
                        last.append(line.removeprefix("Error: "))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            if status == -signal.SIGKILL:
                raise UserError(f"{failure}: it was killed, most likely for lack of memory.")
            if status not in statuses:
                raise UserError(f"{failure}: {last[0].rstrip('.') or f'exit status {status}'}.")
            output.seek(0)
            return output.read().decode()
