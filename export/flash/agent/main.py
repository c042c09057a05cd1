"""The agent's loop: one request from the desktop at a time, until the connection ends."""

import os
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from edge.errors import UserError
from edge.service.status import ask_status
from export.flash.agent import flights, runtime, service
from export.flash.agent.desktop import Desktop
from export.flash.agent.store import Store
from export.flash.agent.switch import ENDINGS, PROFILE, Switch, explain
from export.flash.agent.wire import GREETING, Lost, Message, Wire


def survey(store: Store) -> Message:
    profile, unit = store.path(store.working) / PROFILE, service.unit_property("FragmentPath")
    return {
        "folder": str(store.folder),
        "working": store.working,
        "on_trial": store.on_trial,
        "versions": list(store.records().values()),
        "profile": profile.read_text(encoding="utf-8") if profile.exists() else None,
        "has_service": service.serves(store.folder),
        "unit_folder": service.unit_property("WorkingDirectory"),
        "unit": Path(unit).read_text(encoding="utf-8") if os.path.isfile(unit) else None,
        "service": asdict(status) if (status := ask_status()) else None,
    }


def answer(request: Message, store: Store, desktop: Desktop) -> Message:
    match request["call"]:
        case "survey":
            return survey(store)
        case "ready":
            service.refuse_if_armed(request["bench"])
            return {"may_restart": service.serves(store.folder) and service.may_restart()}
        case "machine":
            online = not request["offline"] and runtime.reaches_packages()
            return runtime.describe_machine() | {"online": online}
        case "flash":
            return Switch(store, desktop, request["bench"], request["wait"]).flash(request["order"])
        case "rollback":
            return Switch(store, desktop, request["bench"], request["wait"]).rollback(request["to"])
        case "flights":
            return flights.listing(Path.home() / os.path.expanduser(request["folder"]))
        case "send":
            held = request["held"], request["sha256"]
            return flights.send(desktop.wire, Path(request["path"]), *held)
        case "delete":
            return flights.delete(Path(request["path"]), request["sha256"], request["witness"])
    raise ValueError(request["call"])


def _lose(*_: object) -> None:
    raise Lost


def main(folder: str) -> None:
    wire, place = Wire(sys.stdin.buffer, sys.stdout.buffer), Path(folder).resolve()
    for ending in ENDINGS:
        signal.signal(ending, _lose)
    with suppress(Lost):
        wire.write(b"\n" + GREETING)
        while True:
            request = wire.receive()
            try:
                wire.send(result=answer(request, Store(place), Desktop(wire)))
            except (UserError, OSError) as error:
                wire.send(error=explain(error))
    os._exit(0)  # Python would try to flush a broken stdout, and complain
