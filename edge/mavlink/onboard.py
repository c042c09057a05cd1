"""The drone's end of the link: what is heard, and what is sent in which order."""

import math
from collections import deque

from pymavlink.dialects.v20 import common as mavlink

from edge.errors import UserError
from edge.events import Event, Events
from edge.mavlink import packets
from edge.mavlink.alerts import FindAlerts, HealthAlerts
from edge.mavlink.camera_protocol import CameraProtocol
from edge.mavlink.contact import Contact
from edge.mavlink.framing import Message, load_signing_key
from edge.mavlink.health import Health
from edge.mavlink.identity import Identity
from edge.mavlink.link import Budget, Clock, Link, heartbeat
from edge.mavlink.notices import Notices, messages_for
from edge.mavlink.outbox import Outbox
from edge.mavlink.pacer import Pacer
from edge.mavlink.requests import Requests
from edge.mavlink.selection import Selection
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.transport import Transport
from edge.profile import Profile
from edge.tracking.atlas import Atlas
from edge.video import Stream

LABEL_SECONDS = 10.0  # for each packet of names
ALERT_CHECK_SECONDS = 0.25
BACKLOG = 0.5  # objects for each byte of the budget, which take about 10 s to send
FULL_BUDGET_SECONDS = 0.01
MAX_REPLIES = 8
REPLY_SHARE = 0.5  # of the budget, so that a flood of commands cannot crowd out objects
LONGEST_PAUSE_SECONDS = 0.05


class Onboard:
    """Has no thread and no clock of its own. Call `tick` over and over."""

    def __init__(
        self,
        profile: Profile,
        transport: Transport,
        atlas: Atlas,
        telemetry: Telemetry,
        clock: Clock,
        events: Events | None = None,
    ) -> None:
        if (count := len(atlas.kinds.names)) > packets.MAX_CLASSES:
            raise UserError(
                f"The link carries {packets.MAX_CLASSES} classes, and this model has {count}."
            )
        settings, now = profile.mavlink, clock()
        self._clock, self._atlas, self._telemetry = clock, atlas, telemetry
        self._identity, self.contact = Identity(settings, now), Contact(now)
        self._events, self._notices = events or Events(), Notices()
        self._events.listen(self._notices.hear)
        key = load_signing_key(settings.signing_key)
        self.link = Link(transport, self._identity.system, 0, Budget(settings.budget, clock), key)
        self._is_live = not profile.geo.telemetry
        self.health, self.requests = Health(now, self._events), Requests(profile, telemetry)
        self.selection, self._outbox = Selection(atlas), Outbox(atlas)
        stream = Stream(profile.video) if profile.video.stream else None
        self._camera = CameraProtocol(self.selection, stream, now)
        self._finds, self._health_alerts = FindAlerts(profile.alerts, atlas), HealthAlerts()
        self._labels = packets.label_packets(atlas.kinds.names)
        self._essential: deque[Message] = deque()
        self._replies: deque[Message] = deque()
        self._routine: deque[Message] = deque()
        self._reply_budget = Budget(settings.budget * REPLY_SHARE, clock)
        self._last = dict.fromkeys(("heartbeat", "labels", "alerts"), -math.inf)
        self.pacer, self._found = Pacer(self._outbox, self.link, now), (atlas.run, 0)
        if settings.url.strip().lower().startswith(("udpout", "udpbcast")):
            # The far end stays mute until it hears us, and we hold no camera's id yet.
            self.link.component = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
            self.link.send(heartbeat(mavlink.MAV_TYPE_ONBOARD_CONTROLLER, self._identity.mark))

    def tick(self, timeout: float) -> None:
        messages, now = self.link.receive(timeout), self._clock()
        for message in messages:
            self._hear(message, now)
        if not self._identity.is_settled(now):
            return
        self.link.system, self.link.component = self._identity.system, self._identity.component
        self._plan(now)
        # Each kind waits for the one before it, or small packets would starve large ones.
        if not self._drain(self._essential):
            return
        while self._replies and self._reply_budget.available() > 0:
            if not self.link.send(self._replies[0]):
                return
            self._reply_budget.spend(len(self._replies.popleft().get_msgbuf()))
        if question := self.requests.question(now):
            if not self.link.send(question):
                return
            self.requests.asked(question, self._clock())
        if self.is_behind:
            self._found = self._atlas.run, self._atlas.count
            self.pacer.expect_news()
        if self._drain(self._routine):
            self.pacer.send_due(now)

    @property
    def is_behind(self) -> bool:
        """Whether the atlas has objects that no tick has seen. Any thread may ask."""
        return (self._atlas.run, self._atlas.count) != self._found

    def pause(self) -> float:
        """How long the next tick may wait for a message."""
        gap = self.pacer.resume_at - self._clock()
        return min(gap, LONGEST_PAUSE_SECONDS) if gap > 0 else FULL_BUDGET_SECONDS

    @property
    def failure(self) -> Event | None:
        """What ends the flight loop, if it does not end in peace."""
        return self._events.faults.get("detector")

    def last_words(self) -> list[Message]:
        """Word that the silence to come is meant, or else its cause."""
        if not self._identity.is_settled(self._clock()):
            return []
        run, failure = self._atlas.run, self.failure
        status = packets.Status("stalled" if failure else "stopped", total=self._atlas.count)
        return [packets.to_message(run, status), *(messages_for(failure, run) if failure else ())]

    def _hear(self, message: Message, now: float) -> None:
        self._identity.hear(message)
        identity = self._identity.system, self._identity.component
        was_heard = self.contact.autopilot(now)
        self.contact.hear(message, identity, now)
        if self.contact.autopilot(now) and not was_heard:
            self.requests.begin_again()
            self._notices.retell()
        if self._is_live:
            self._telemetry.hear(message, now)
            if self.requests.hear(message, now):
                self.contact.hear_answer(now)
        run, packet = packets.from_message(message) or (None, None)
        if isinstance(packet, packets.Request) and run == self._outbox.run:
            if packet.object_id:
                self._outbox.ask(packet)
                self.pacer.expect_news()
            elif now - self._last["labels"] > len(self._labels):
                self._last["labels"] = -math.inf
        elif len(self._replies) < MAX_REPLIES and self._identity.is_settled(now):
            self._replies += self._camera.answer(message, identity, self.health.sight, now)

    def _is_due(self, name: str, period: float, now: float) -> bool:
        if due := now - self._last[name] >= period:
            self._last[name] = now
        return due

    def _plan(self, now: float) -> None:
        run, sight = self._atlas.run, self.health.sight
        if not self._essential and self._is_due("heartbeat", 1, now):
            status = self.health.status(now, self._atlas.count)
            self._essential.append(heartbeat(mavlink.MAV_TYPE_CAMERA, self._identity.mark))
            self._essential.append(packets.to_message(run, status))
            self._essential += filter(None, [self._health_alerts.due(now, status)])
        if self._is_due("alerts", ALERT_CHECK_SECONDS, now):
            self._look_for_faults(now)
            if not self._essential and not self.failure:
                self._essential += self._notices.due(run, now)
            self._essential += filter(None, [self._finds.due(now, self._telemetry.home)])
        if not self._routine:
            if self._is_due("labels", LABEL_SECONDS * len(self._labels), now):
                self._routine += (packets.to_message(run, each) for each in self._labels)
            if self._is_live:
                self.requests.cameras = self._identity.cameras
                self._routine += self.requests.rates(now)
        if sight and self.selection.object_id:
            self.selection.follow(sight)
        if not self._replies and self._reply_budget.available() > 0:
            self._replies += self._camera.due(sight, now)

    def _look_for_faults(self, now: float) -> None:
        events, unsent = self._events, self._outbox.unsent
        if fault := self.link.transport.fault:
            events.report("link", fault)
        elif "link" in events.faults:
            events.recover("link", "working again")
            self._notices.retell()
        if self._is_live:
            self.contact.report(events, now)
        if not unsent:
            events.recover("radio", "all objects sent")
        elif unsent > self.link.budget.rate * BACKLOG and "radio" not in events.faults:
            events.report("radio", f"{unsent} objects queued. People go first.")

    def _drain(self, queue: deque[Message]) -> bool:
        while queue and self.link.send(queue[0]):
            queue.popleft()
        return not queue
