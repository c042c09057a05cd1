"""One connection to the agent on the drone."""

import io
import shlex
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edge.console import console
from edge.errors import UserError
from edge.ssh import NOT_FOUND, SSH_FAILED, Target
from export.flash.agent.wire import GREETING, Lost, Message, Wire

SOURCES = Path(__file__).parents[2]
CARRIED = (
    "edge/errors.py",
    "edge/files.py",
    "edge/recording/folder.py",
    "edge/service/status.py",
    "export/flash/agent/*.py",
)
FLIGHTS = "flights"  # beside the versions
TOO_OLD = 3
# The agent is imported from a zip that comes on stdin, so nothing stays on the drone.
BOOTSTRAP = f"""
import sys, tempfile
sys.version_info < (3, 10) and sys.exit({TOO_OLD})
with tempfile.NamedTemporaryFile() as code:
    code.write(sys.stdin.buffer.read(int(sys.argv[1]))); code.flush()
    sys.path.insert(0, code.name)
    from export.flash.agent.main import main
main(sys.argv[2])
"""
STEPS = {
    "check": "Checking that the vehicle is not armed",
    "verify": "Verifying the hashes",
    "send": "Sending the files, and verifying their hashes",
    "install": "Installing the runtime (pycuda takes minutes to compile)",
    "build": "Building the engine",
    "test": "Testing and timing it",
    "switch": "Switching over",
    "confirm": "Waiting for the service to detect",
    "keep": "Keeping this version",
}


class Session:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.step = ""

    def call(
        self, call: str, serve: Callable[[Message], None] | None = None, **arguments: Any
    ) -> Message:
        """`serve` gets the messages that announce bytes, or ask for them."""
        self.wire.send(call=call, **arguments)
        while "result" not in (message := self.wire.receive()):
            if "error" in message:
                raise UserError(message["error"])
            if "say" in message:
                console.print(f"  {message['say']}", style="dim")
            elif "step" in message:
                self.step = message["step"]
                console.print(f"{STEPS[self.step]}.")
                self.wire.send()
            elif serve:
                serve(message)
        return dict(message["result"])


def working_version(drone: Message) -> Message:
    return next((each for each in drone["versions"] if each["number"] == drone["working"]), {})


def agent_code() -> bytes:
    files = [each.relative_to(SOURCES) for pattern in CARRIED for each in SOURCES.glob(pattern)]
    packages = {parent / "__init__.py" for each in files for parent in each.parents[:-1]}
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in {*files, *packages}:
            content = (SOURCES / name).read_bytes() if name in files else b""
            archive.writestr(name.as_posix(), content)
    return code.getvalue()


@contextmanager
def connect(target: Target) -> Iterator[Session]:
    code = agent_code()
    arguments = ["-I", "-c", BOOTSTRAP, str(len(code)), target.folder]
    command = [sys.executable, *arguments]
    if target.host:
        # JetPack's own Python, and not that of a venv or conda that a login script activates.
        python = "${SKYSPOT_PYTHON:-$(PATH=/usr/bin:$PATH; command -v python3)}"
        command = target.command(f'exec "{python}" {shlex.join(arguments)}')
    # ssh needs the terminal for passwords. A local agent must outlive us, to put things back.
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=not target.host
    )
    assert process.stdin
    assert process.stdout
    session, has_greeted = Session(Wire(process.stdout, process.stdin)), False
    try:
        session.wire.write(code)
        if not (has_greeted := GREETING in process.stdout):  # a login script may print first
            raise Lost
        yield session
    except Lost:
        raise _explain_loss(target, process, has_greeted, session.step) from None
    finally:
        for pipe in process.stdin, process.stdout:
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)


def _explain_loss(
    target: Target, process: "subprocess.Popen[bytes]", has_greeted: bool, step: str
) -> UserError:
    if step:
        return UserError(
            f"Lost the connection to {target.name}. Unless it had just finished, the drone keeps "
            f"or restores the version that worked. See: skyspot installed {target.name}"
        )
    if has_greeted:
        return UserError(f"Lost the connection to {target.name}. Run this again to carry on.")
    if (status := process.wait()) == SSH_FAILED:
        return target.unreachable()
    cause = {TOO_OLD: "has a Python before 3.10", NOT_FOUND: "has no python3"}
    return UserError(
        f"{target.name} {cause.get(status, 'could not run Python')}. Skyspot needs JetPack 6 or 7."
    )
