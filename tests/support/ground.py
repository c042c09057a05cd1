"""A situation with a few objects in it."""

from edge.geo.pose import HeightSource, Lack
from edge.ground.situation import Situation
from edge.mavlink import packets
from edge.mavlink.records import Record

SENDER, RUN = (1, 100), 0xC0FFEE
ODD_NAME = "=<img src=x onerror=document.title=1>&"
NAMES = packets.Labels(0, ("person", "car", ODD_NAME))
CORNERS = (47.3004, 8.4993), (47.3004, 8.5007), (47.2996, 8.5007), (47.2996, 8.4993)
STATUS = packets.Status("detecting", Lack.NOTHING, False, 15, 2, 4, (47.3, 8.5), 60, 90, CORNERS)


def located(object_id, kind, score=0.9, north=0.0):
    place = round(47.3 + north, 6), round(8.5 + object_id / 1e4, 6)
    return Record(object_id, kind, score, 60, 10, place, 5.0, HeightSource.RANGEFINDER)


OBJECTS = packets.Objects(
    4,
    (
        located(1, 0),
        located(2, 1, 0.4),
        located(3, 2),
        Record(4, 1, 0.9, 5, 1, in_frame=(0.5, 0.5)),
    ),
)


def hear(situation, *heard):
    with situation.lock:
        for packet in heard:
            situation.take(SENDER, RUN, packet)
    return situation


def busy_situation():
    return hear(Situation(lambda: 0.0), STATUS, NAMES, OBJECTS)
