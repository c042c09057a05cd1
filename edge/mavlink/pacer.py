"""When the outbox's packets leave."""

from edge.mavlink import packets
from edge.mavlink.link import Link
from edge.mavlink.outbox import Outbox

NO_ROOM_SECONDS = 0.05  # choosing objects costs time, so it is not done on every tick
# Waking for a packet costs more than sending it, so repeats gather and then leave together.
GATHER_SECONDS = 0.25
BURST_SECONDS = 0.05  # of the budget; on a radio, one packet is more than that
PIECES_FOR_A_REPEAT = 2


class Pacer:
    """Even spacing frees some of the budget every moment, so a reply never waits long."""

    def __init__(self, outbox: Outbox, link: Link, now: float) -> None:
        self._outbox, self._link = outbox, link
        self.resume_at = self._share_ends = now
        self._pieces_in_a_row = 0
        self.has_news = True  # until all that is known has been sent once

    def expect_news(self) -> None:
        """Look in the outbox as soon as what has left is less than a burst ahead of its share."""
        self.resume_at, self.has_news = self._share_ends - BURST_SECONDS, True

    def send_due(self, now: float) -> None:
        if now < self.resume_at:
            return
        budget, rest, self._share_ends = self._link.budget, 0.0, max(self._share_ends, now)
        while not rest and self._share_ends - BURST_SECONDS <= now:
            before = budget.total
            rest = self._send_one(now)
            self._share_ends += (budget.total - before) / budget.rate
        self.resume_at = max(self._share_ends, now + rest)

    def _send_one(self, now: float) -> float:
        """New objects go first, and a thumbnail then takes turns with the repeats.

        The result is how long to wait for more, or 0 if there is more already.
        """
        outbox = self._outbox
        objects, self.has_news = outbox.next_objects(now)
        has_turn = self._pieces_in_a_row < PIECES_FOR_A_REPEAT or not objects
        if outbox.pieces and has_turn and not self.has_news:
            if not self._link.send(packets.to_message(outbox.run, outbox.pieces[0])):
                return NO_ROOM_SECONDS
            outbox.pieces.popleft()
            self._pieces_in_a_row += 1
            return 0
        if not objects:
            return GATHER_SECONDS
        if not self._link.send(packets.to_message(outbox.run, objects)):
            return NO_ROOM_SECONDS
        outbox.mark_sent(objects, now)
        self._pieces_in_a_row = 0
        is_full = len(objects.records) == packets.RECORDS_PER_PACKET
        return 0 if is_full or self.has_news or outbox.pieces else GATHER_SECONDS
