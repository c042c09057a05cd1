"""A bench run in the trace-event format, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any

from edge.bench.record import FrameTimes, Measurement
from edge.laps import STAGES

LOOP = "flight loop"


def trace(measurement: Measurement) -> bytes:
    origin = min(trial.frames[0].captured for trial in measurement.trials)
    events: list[dict[str, Any]] = []
    for pid, trial in enumerate(measurement.trials, 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": trial.name}})
        events.append(
            {"ph": "M", "name": "thread_name", "pid": pid, "tid": pid, "args": {"name": LOOP}}
        )
        for number, frame in enumerate(trial.frames):
            for name, start, end, waits in _spans(frame):
                began, ended = (round((each - origin) * 1e6) for each in (start, end))
                event = {"name": name, "pid": pid, "tid": pid, "ts": began}
                if waits:  # beside other frames' work, so on another track of its process
                    event |= {"cat": name, "id2": {"local": str(number)}}
                    events += event | {"ph": "b"}, event | {"ph": "e", "ts": ended}
                else:
                    details = {"frame": number, "boxes": frame.objects}
                    events.append(event | {"ph": "X", "dur": ended - began, "args": details})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _spans(frame: FrameTimes) -> Iterator[tuple[str, float, float, bool]]:
    """Each stage is one slice with its total over all views, in the pipeline's order."""
    start = frame.captured + frame.stages["capture"]
    yield "capture", frame.captured, start, True
    yield "frame", start, frame.handed_over, False
    for stage in filter(frame.stages.__contains__, STAGES[1:]):
        # A GPU works on one view while the host is at another, so totals can exceed the frame.
        end = min(start + frame.stages[stage], frame.handed_over)
        yield stage, start, end, False
        start = end
    if frame.sent and frame.sent > frame.handed_over:
        yield "to MAVLink bytes", frame.handed_over, frame.sent, True
