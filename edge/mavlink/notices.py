"""Faults and recoveries on their way to the ground: as text for any station, and as packets."""

import math
from collections import defaultdict
from dataclasses import dataclass

from pymavlink.dialects.v20 import common as mavlink

from edge.events import Event
from edge.mavlink import packets
from edge.mavlink.alerts import TEXT_BYTES, status_text
from edge.mavlink.framing import Message

GAP_SECONDS = 1.0  # between any two, so that objects keep most of the budget
PART_GAP_SECONDS = 3.0  # a part that flaps is told of as it stands then
REPEAT_SECONDS = 10.0
RECOVERY_COPIES = 2


@dataclass
class Entry:
    event: Event
    copies: int = 0


class Notices:
    """Only the latest event of each part waits."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._sent: dict[str, float] = defaultdict(lambda: -math.inf)

    def hear(self, event: Event) -> None:
        """From any thread."""
        self._entries[event.part] = Entry(event)

    def retell(self) -> None:
        """What was said into a broken link is said again."""
        for entry in list(self._entries.values()):
            if entry.event.is_fault:
                entry.copies = 0

    def due(self, run: int, now: float) -> list[Message]:
        if now - max(self._sent.values(), default=-math.inf) < GAP_SECONDS:
            return []
        waiting = [
            entry
            for part, entry in self._entries.copy().items()
            if (entry.event.is_fault or entry.copies < RECOVERY_COPIES)
            and now - self._sent[part] >= (REPEAT_SECONDS if entry.copies else PART_GAP_SECONDS)
        ]
        if not waiting:
            return []
        entry = min(waiting, key=lambda each: (each.copies > 0, self._sent[each.event.part]))
        self._sent[entry.event.part] = now
        entry.copies += 1
        packet, text = messages_for(entry.event, run)
        return [packet, text] if entry.copies == 1 else [packet]


def messages_for(event: Event, run: int) -> list[Message]:
    severity = mavlink.MAV_SEVERITY_ERROR if event.is_fault else mavlink.MAV_SEVERITY_NOTICE
    return [
        packets.to_message(run, packets.Notice(event.is_fault, event.part, event.summary)),
        status_text(severity, f"Skyspot {event.part}: {event.summary}"[:TEXT_BYTES]),
    ]
