"""The receiver's state, for a terminal."""

import time

from rich.console import Group
from rich.table import Table
from rich.text import Text

from edge.ground.receiver import Receiver

COLOURS = {"detecting": "green", "starting": "yellow", "stopped": "default"}


def printable(text: str) -> str:
    """Names arrive over the air, and must not reach the terminal as control codes."""
    return "".join(each if each.isprintable() else "?" for each in text)


def render(receiver: Receiver) -> Group:
    # Copies, because another thread is receiving.
    drones, counts, latest = (
        list(receiver.drones.values()),
        dict(receiver.counts),
        dict(receiver.latest),
    )
    # A run is first heard as system 1 if its autopilot boots late.
    current = [
        d
        for d in drones
        if not any(other.run == d.run and other.heard > d.heard + 2 for other in drones)
    ]
    lines = [
        Text(
            f"Drone {drone.system}: {(status := drone.status())}",
            COLOURS.get(status.split(",")[0], "bold red"),
        )
        for drone in current
    ]
    table = Table(
        "Class", "Reports", "Last seen", "Score", "Place in frame", box=None, pad_edge=False
    )
    for label, report in sorted(latest.items(), key=lambda each: -counts.get(each[0], 0)):
        left, top, right, bottom = report.box
        table.add_row(
            Text(printable(label)),
            str(counts.get(label, 0)),
            time.strftime("%H:%M:%S", time.localtime(report.time)),
            f"{report.score:.2f}",
            f"{(left + right) / 2:4.0%} across, {(top + bottom) / 2:4.0%} down",
        )
    return Group(
        *(lines or [Text("No Skyspot detector has been heard.", "yellow")]),
        *([table] if latest else []),
    )
