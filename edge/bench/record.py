"""What a bench run measured. It is plain data, so that it can come back from a drone."""

from pydantic import BaseModel

from edge.board import PowerMode, Reading


class FrameTimes(BaseModel):
    """In seconds, on the monotonic clock."""

    captured: float
    stages: dict[str, float]
    handed_over: float  # to the link's thread
    objects: int
    sent: float | None = None  # when its first new object left as MAVLink bytes, if it had any

    @property
    def whole(self) -> float:
        return max(self.sent or 0, self.handed_over) - self.captured


class Trial(BaseModel):
    """One of the things compared."""

    name: str
    engine: str
    start_up_s: float
    frame: tuple[int, int] = (0, 0)  # width, height
    input: tuple[int, int] = (0, 0)
    frames: list[FrameTimes] = []
    seconds: float = 0.0
    dropped: int = 0
    link_cpu_s: float | None = None
    layers: dict[str, float] = {}
    readings: list[Reading] = []


class Measurement(BaseModel):
    machine: str
    source: str
    trials: list[Trial]
    memory_mib: float
    power_mode: PowerMode | None
    throttled: list[str]
    overcurrents: int
