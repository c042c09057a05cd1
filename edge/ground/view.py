"""The situation, for a terminal."""

import heapq
import time
from collections import Counter

from rich.console import Group
from rich.table import Table
from rich.text import Text

from edge.ground.report import Report
from edge.ground.situation import Situation
from edge.tracking.kinds import PERSON

COLOURS = {"detecting": "green", "starting": "yellow", "stopped": "default"}
ROWS = 12


def render(situation: Situation) -> Group:
    lines: list[Text | Table] = []
    with situation.lock:
        now = situation.clock()
        finds = [each for each in situation.finds.values() if each.verdict != "dismissed"]
        for drone in situation.current_drones():
            state = drone.describe(now)
            colour = COLOURS.get(state.split(",")[0], "bold red")
            lines.append(Text(f"Drone {drone.sender[0]}: {state}", colour))
            lines += [Text(warning, "yellow") for warning in [drone.warning(now)] if warning]
            lines += [Text(text, "red" if is_fault else "") for text, is_fault in drone.news()]
        if not lines:
            lines.append(Text(situation.waiting_for(), "yellow"))
    if finds:
        counts = Counter(each.label for each in finds).most_common()
        first = heapq.nsmallest(ROWS, finds, key=lambda each: (each.label != PERSON, -each.track))
        reports = [each.report() for each in first]
        lines += [Text(", ".join(f"{label} {count}" for label, count in counts)), _table(reports)]
    return Group(*lines)


def _table(reports: list[Report]) -> Table:
    table = Table("Object", "Score", "Seen since", "Position", box=None, pad_edge=False)
    for report in reports:
        table.add_row(
            Text(f"{report.label} {report.track}"),
            f"{report.score:.2f}",
            time.strftime("%H:%M:%S", time.localtime(report.first_seen)),
            "unknown"
            if report.lat is None
            else f"{report.lat:.6f}, {report.lon:.6f} ±{report.error_m:.0f} m",
        )
    return table
