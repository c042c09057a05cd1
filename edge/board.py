"""A Jetson's power mode, clocks, temperature, power and throttling. None of it needs root."""

import re
import shutil
import subprocess
import threading
from pathlib import Path
from typing import IO, NamedTuple

ROOT = Path("/")
SAMPLE_MS = 200
SENSOR_OFF = -256  # the temperature of a block that is powered down
WHOLE_MODULE = ("VDD_IN", "VIN")
# An AGX Orin has no rail for the whole. Its memory's rail is a part of the last of these.
AGX_ORIN_RAILS = ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")


class PowerMode(NamedTuple):
    name: str
    number: int
    fastest_name: str
    fastest_number: int


class Reading(NamedTuple):
    cpu_mhz: float | None  # the fastest core's
    gpu_mhz: float | None
    memory_mhz: float | None
    celsius: float | None  # the hottest sensor's
    watts: float | None


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except (OSError, UnicodeDecodeError):
        return ""


def power_mode(root: Path = ROOT) -> PowerMode | None:
    """Mode 0 is the fastest on some boards and among the slowest on others, so names decide."""
    listed = re.findall(
        r"^<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=(\S+?)\s*>", _text(root / "etc/nvpmodel.conf"), re.M
    )
    names = {int(number): name for number, name in listed}
    current = re.search(r"pmode:(\d+)", _text(root / "var/lib/nvpmodel/status"))
    if not current or int(current[1]) not in names:
        return None

    def rank(number: int) -> tuple[bool, bool, int]:
        watts = re.search(r"(\d+)W", names[number])
        return "MAXN" in names[number], "SUPER" in names[number], int(watts[1]) if watts else 0

    fastest = max(names, key=rank)
    return PowerMode(names[int(current[1])], int(current[1]), names[fastest], fastest)


def throttling(root: Path = ROOT) -> list[str]:
    """The clocks that heat holds down at this moment. A running fan is not one of them."""
    devices = sorted((root / "sys/class/thermal").glob("cooling_device*"))
    active = [
        _text(each / "type") for each in devices if _text(each / "cur_state") not in ("", "0")
    ]
    return [name for name in active if re.search("cpufreq|devfreq|throttle-alert", name)]


def overcurrent_events(root: Path = ROOT) -> int:
    """How often, since boot, too high a current has cut the clocks."""
    counts = map(_text, (root / "sys/class/hwmon").glob("hwmon*/oc?_event_cnt"))
    return sum(int(each) for each in counts if each.isdigit())


def gpu_mhz(root: Path = ROOT) -> float | None:
    """tegrastats gives this only to root."""
    for device in sorted((root / "sys/class/devfreq").glob("*")):
        if re.search("gpu|ga10b", device.name) and (hertz := _text(device / "cur_freq")).isdigit():
            return int(hertz) / 1e6
    return None


def parse_tegrastats(line: str) -> Reading:
    def highest(pattern: str) -> float | None:
        field = re.search(pattern, line)
        numbers = re.findall(r"(?<![\d%])(\d+)(?![\d%])", field[1]) if field else []
        return max(map(float, numbers), default=None)

    # A rail's or a sensor's first figure is the present one; an average and a peak may follow.
    rails = {name: int(power) / 1000 for name, power in re.findall(r"(\w+) (\d+)mW", line)}
    watts = next((rails[name] for name in WHOLE_MODULE if name in rails), None)
    if watts is None and all(name in rails for name in AGX_ORIN_RAILS):
        watts = sum(rails[name] for name in AGX_ORIN_RAILS)
    temperatures = map(float, re.findall(r"\w@(-?\d+(?:\.\d+)?)C", line))
    return Reading(
        highest(r"\bCPU \[(.*?)\]"),
        highest(r"GR3D_FREQ (\S+)"),
        highest(r"EMC_FREQ (\S+)"),
        max((each for each in temperatures if each > SENSOR_OFF), default=None),
        watts,
    )


class BoardMonitor:
    """Collects tegrastats' readings until closed. On other machines it does nothing."""

    def __init__(self, root: Path = ROOT) -> None:
        self.readings: list[Reading] = []
        self.throttled: set[str] = set()
        self.mode, self._root = power_mode(root), root
        self._overcurrents_before = overcurrent_events(root)
        self._process: subprocess.Popen[str] | None = None
        if program := shutil.which("tegrastats"):
            # Into a pipe, it may hold its lines back until a buffer is full.
            command = ["stdbuf", "-oL", program, "--interval", str(SAMPLE_MS)]
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            self._thread = threading.Thread(target=self._read, args=[self._process.stdout])
            self._thread.start()

    @property
    def overcurrents(self) -> int:
        return overcurrent_events(self._root) - self._overcurrents_before

    def _read(self, lines: IO[str]) -> None:
        with lines:
            for reading in map(parse_tegrastats, lines):
                self.readings.append(
                    reading._replace(gpu_mhz=reading.gpu_mhz or gpu_mhz(self._root))
                )
                self.throttled.update(throttling(self._root))

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._thread.join()
