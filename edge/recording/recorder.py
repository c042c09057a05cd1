"""The recorder. The threads of the flight only ever add to its queue."""

import math
import os
import threading
import time
from contextlib import ExitStack, closing, suppress

from edge.camera.devices import without_password
from edge.detector import Detector
from edge.errors import UserError
from edge.events import Event
from edge.flight import Flight, Outcome
from edge.mavlink.framing import Message
from edge.profile import Profile
from edge.recording.backlog import Backlog
from edge.recording.darkroom import Darkroom, Order
from edge.recording.header import describe, source_name
from edge.recording.keeper import PART, Keeper
from edge.recording.listener import Listener
from edge.recording.messages import pack_event
from edge.recording.scribe import Scribe
from edge.recording.topics import EVENTS, FLIGHT, Entry

DISK = "disk"
SYNC_SECONDS, LEAST_SECONDS = 0.4, 0.05
STALLED_SECONDS = 2.0  # of one write
DARKROOM_CLOSING_SECONDS, CLOSING_SECONDS = 0.2, 0.6


def record(flight: Flight, profile: Profile, detector: Detector, stack: ExitStack) -> "Recorder":
    """Log `flight` until `stack` closes. A disk that fails is reported, and never ends a flight."""
    folder = os.path.expanduser(profile.record.folder)
    if os.path.isfile(folder):
        raise UserError(f"{folder} is a file. Give --record a folder for the flight logs.")
    recorder = stack.enter_context(closing(Recorder(flight, profile, detector)))
    flight.watchers.append(recorder.watch)
    flight.hearers.append(recorder.hear)
    flight.events.listen(recorder.note)
    return recorder


class Recorder:
    def __init__(self, flight: Flight, profile: Profile, detector: Detector) -> None:
        self._flight, self._profile = flight, profile
        about = describe(profile, detector).model_dump_json().encode()
        header = Entry(FLIGHT, time.monotonic(), about)
        self._keeper = Keeper(profile.record, flight.atlas.run, header, flight.events)
        self._scribe, self._listener, self._backlog = Scribe(flight.atlas), Listener(), Backlog()
        self._darkroom = Darkroom(profile.record, self._backlog.add)
        self._period = 1 / (profile.record.frame_rate or math.inf)
        self._frame_due = -math.inf
        self._writing_since = math.inf
        self._is_stalled = self._is_closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="recorder", daemon=True)
        self._thread.start()

    def watch(self, outcome: Outcome) -> None:
        scribe, capture, sight = self._scribe, outcome.capture, outcome.sight
        is_queued = self._backlog.add(
            scribe.frame_entries(outcome, self._flight.detector.views_in_use)
        )
        waited = time.monotonic() - self._writing_since
        if not self._is_stalled and (waited > STALLED_SECONDS or not is_queued):
            self._is_stalled = True
            self._flight.events.report(DISK, "too slow for the log. Use a faster card or drive.")
        if not is_queued:
            return
        has_room = self._keeper.wants_frames and self._backlog.has_room_for_frames
        whole = has_room and capture.time >= self._frame_due
        rows = scribe.unpictured(sight.ids)
        if whole or len(rows):
            ids, run = sight.ids[rows], self._flight.atlas.run
            order = Order(capture.time, scribe.frames, whole, run, ids, sight.found.xyxy[rows])
            if self._darkroom.offer(order, capture.frame):
                scribe.mark_pictured(ids)
                if whole:
                    self._frame_due = (
                        max(self._frame_due, capture.time - self._period / 2) + self._period
                    )

    def hear(self, message: Message, now: float) -> None:
        self._backlog.add(self._listener.entries(message, now, self._flight.telemetry.autopilot))

    def note(self, event: Event) -> None:
        text = event.text
        for address in self._profile.camera.source, self._profile.video.stream:
            for spelling in (address, without_password(address)) if "://" in address else ():
                text = text.replace(spelling, source_name(address))
        data = pack_event(event._replace(text=without_password(text)))
        self._backlog.add([Entry(EVENTS, event.time, data)])
        self._wake.set()  # the fault may be about to end this process

    def close(self) -> None:
        """On a stalled disk it gives up waiting. The file is whole without its index."""
        deadline = time.monotonic() + CLOSING_SECONDS
        self._darkroom.close(DARKROOM_CLOSING_SECONDS)
        self._is_closing = True
        self._wake.set()
        self._thread.join(max(deadline - time.monotonic(), 0))
        # Python aborts if it exits while a thread is within OpenCV.
        self._darkroom.close(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        try:
            while not self._is_closing:
                self._wake.clear()
                taken = self._write()
                if not self._is_closing:
                    time.sleep(max(LEAST_SECONDS - taken, 0))
                    self._wake.wait(SYNC_SECONDS - max(taken, LEAST_SECONDS))
            self._write()
        except Exception as error:
            self._flight.events.report(PART, f"failed, not recording. {error!r}")
            raise
        finally:
            with suppress(OSError):
                self._keeper.close()

    def _write(self) -> float:
        """The seconds that it took."""
        self._writing_since = began = time.monotonic()
        entries = self._backlog.take() + self._scribe.object_entries(
            self._flight.onboard.link.system
        )
        if self._keeper.write(entries, self._listener.gps_clock):
            self._scribe.mark_written()
        self._writing_since, taken = math.inf, time.monotonic() - began
        self._backlog.note_pace(taken / SYNC_SECONDS)
        if self._is_stalled and taken < SYNC_SECONDS:
            self._is_stalled = False
            self._flight.events.recover(DISK, "keeps up again")
        return taken
