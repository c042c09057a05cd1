"""The desktop's part of a flash: finding out what the drone needs, and sending it."""

import tempfile
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from edge.console import console, progress_bar
from edge.errors import UserError
from edge.ssh import Target
from export.flash.agent.wire import Message, chunks
from export.flash.cargo import Cargo, check_inputs, pack
from export.flash.session import Session, connect, working_version
from export.flash.unit import UNIT, install_service, unit_for


@dataclass(frozen=True)
class FlashOptions:
    bench: bool
    wait: float
    install: bool
    offline: bool


def deploy(
    target: Target, bundle: Path | None, profile: str | None, options: FlashOptions
) -> Message:
    check_inputs(bundle, profile)
    with tempfile.TemporaryDirectory() as scratch, connect(target) as session:
        drone = session.call("survey")
        old = working_version(drone)
        if (options.install or target.host) and drone["unit"] and not drone["has_service"]:
            raise UserError(
                f"The service there runs from {drone['unit_folder'] or 'another folder'}. Name "
                f"that folder as user@host:FOLDER, or disable and delete its {UNIT}."
            )
        if not options.install and target.host and not (old and drone["has_service"]):
            raise UserError(
                f"{target.name} has no Skyspot service yet. For the first flash, add --install, "
                "and --bench once the vehicle is safely on the ground."
            )
        may_restart = session.call("ready", bench=options.bench)["may_restart"]
        if drone["has_service"] and not (may_restart or options.install):
            raise UserError("This user may not restart the service. Flash with --install.")
        cargo, requirements = pack(bundle, profile, drone, Path(scratch)), None
        cargo.record |= {"skyspot": version("skyspot"), "code": None}
        if options.install:
            machine = session.call("machine", offline=options.offline)
            unit = unit_for(machine["user"], drone["folder"])
            requirements = _add_runtime(cargo, machine, Path(scratch))
            if unit != drone["unit"] or not may_restart:
                install_service(target, machine["user"], unit)
        elif old and old["skyspot"] != version("skyspot"):
            console.print(
                f"The drone keeps Skyspot {old['skyspot']}. To upgrade it, add --install."
            )
        order = {
            "replaces": drone["working"],
            "files": cargo.files,
            "expects": cargo.expects,
            "record": cargo.record,
            "requirements": requirements,
        }
        upload = partial(_upload, session, cargo)
        return session.call("flash", upload, order=order, bench=options.bench, wait=options.wait)


def _add_runtime(cargo: Cargo, machine: Message, scratch: Path) -> list[str]:
    from export.flash.packages import gather, is_jetson, runtime_requirements
    from export.flash.wheel import write_wheel

    if machine["is_root"]:
        raise UserError("The service must not run as root. Log in as an ordinary user.")
    if is_jetson(machine) and machine["missing_tools"]:
        raise UserError(
            f"pycuda cannot compile on the drone without {', '.join(machine['missing_tools'])}. "
            "Install that there with apt."
        )
    wheel = write_wheel(scratch)
    for path in wheel, *([] if machine["online"] else gather(machine)):
        cargo.add(f"packages/{path.name}", path)
    cargo.record["code"] = cargo.files[f"packages/{wheel.name}"][1]
    return runtime_requirements(machine)


def _upload(session: Session, cargo: Cargo, request: Message) -> None:
    if (name := request["want"]) not in cargo.sources:
        raise UserError(f"The drone's {name} is damaged. Flash with both a bundle and --profile.")
    left = cargo.files[name][0]
    with cargo.sources[name].open("rb") as file, progress_bar() as bar:
        task = bar.add_task(Path(name).name, total=left)
        for chunk in chunks(file, left):
            session.wire.write(chunk)
            bar.advance(task, len(chunk))
            left -= len(chunk)
    if left:
        raise UserError(f"{cargo.sources[name]} changed while it was sent. Flash again.")
