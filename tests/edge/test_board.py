"""The tegrastats lines are real boards' output, as their owners published it."""

import os
import random
import time
from contextlib import closing

import pytest

from edge import board

ORIN_NANO_SUPER = (
    "10-22-2026 18:53:33 RAM 3083/7485MB (lfb 15x4MB) CPU [1%@883,1%@883,0%@883,0%@883,0%@729,"
    "0%@729] GR3D_FREQ 0% cpu@46.187C/46.187C soc2@45.968C/45.968C soc0@46.531C/46.531C "
    "gpu@46.656C/46.656C tj@46.812C/46.812C soc1@46.812C/46.812C VDD_IN 4694mW/4694mW/4694mW "
    "VDD_CPU_GPU_CV 481mW/481mW/481mW VDD_SOC 1364mW/1364mW/1364mW"
)
ORIN_NX_AS_ROOT = (
    "01-24-2024 09:17:09 RAM 3503/7337MB (lfb 7x1MB) SWAP 430/3668MB (cached 1MB) CPU [11%@729,"
    "13%@729,9%@729,18%@729,off,off] EMC_FREQ 0%@2133 GR3D_FREQ 0%@305 GR3D2_FREQ 0%@0 VIC_FREQ "
    "115 APE 174 CV0@42.718C CPU@44.093C SOC2@42.625C SOC0@43.281C CV1@42.25C GPU@41.343C "
    "tj@46.968C SOC1@46.968C CV2@42.875C VDD_IN 4915mW/4915mW VDD_CPU_GPU_CV 449mW/449mW VDD_SOC "
    "1431mW/1431mW"
)
AGX_ORIN = (
    "SWAP 0/31398MB (cached 0MB) CPU [0%@729,0%@729,0%@729,0%@729,0%@729,0%@729,0%@729,0%@729,"
    "0%@729,0%@729,0%@729,0%@729] EMC_FREQ 0%@2133 GR3D_FREQ 0%@0 GR3D2_FREQ 0%@0 VIC_FREQ 729 "
    "APE 174 CV0@-256C CPU@42.593C Tboard@32C SOC2@39.343C Tdiode@33.25C SOC0@39.375C CV1@-256C "
    "GPU@-256C tj@42.593C SOC1@40.468C CV2@-256C VDD_GPU_SOC 2399mW/2399mW VDD_CPU_CV "
    "400mW/400mW VIN_SYS_5V0 4032mW/4032mW NC 0mW/0mW VDDQ_VDD2_1V8AO 301mW/301mW NC 0mW/0mW"
)
THOR = (
    "EMC_FREQ 0%@2750 GR3D_FREQ @[314,314,314] NVENC0_FREQ @314 NVENC1_FREQ @314 NVDEC0_FREQ @314 "
    "NVDEC1_FREQ @314 NVJPG0_FREQ @314 VIC off OFA_FREQ @315 PVA0_FREQ off APE 300 cpu@37.343C "
    "tj@38.875C soc012@37.468C gpu@38.875C soc345@37.406C VDD_GPU 1962mW/1962mW VDD_CPU_SOC_MSS "
    "5887mW/5887mW VIN_SYS_5V0 5635mW/5635mW VIN 19780mW/19780mW"
)
UNDER_LOAD = (
    "CPU [2%@1728,44%@1728,4%@1728,30%@1728,4%@729,3%@729] GR3D_FREQ 99% cpu@54.468C soc2@52.687C "
    "soc0@53.406C gpu@55.093C tj@55.093C soc1@52.718C VDD_IN 18426mW/7206mW VDD_CPU_GPU_CV "
    "7601mW/922mW VDD_SOC 5651mW/3175mW"
)
NANO_SUPER_MODES = ("15W", "25W", "MAXN_SUPER", "7W")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (ORIN_NANO_SUPER, (883, None, None, 46.812, 4.694)),
        (ORIN_NX_AS_ROOT, (729, 305, 2133, 46.968, 4.915)),
        (AGX_ORIN, (729, 0, 2133, 42.593, 6.831)),
        (THOR, (None, 314, 2750, 38.875, 19.78)),
        (UNDER_LOAD, (1728, None, None, 55.093, 18.426)),
        ("", (None,) * 5),
    ],
)
def test_tegrastats_lines(line, expected):
    assert tuple(board.parse_tegrastats(line)) == pytest.approx(expected)


def test_a_cut_line_never_gives_a_higher_reading():
    whole, draw = board.parse_tegrastats(AGX_ORIN), random.Random(0)
    for _ in range(300):
        part = board.parse_tegrastats(AGX_ORIN[: draw.randrange(len(AGX_ORIN))])
        assert all(ours is None or ours <= real for ours, real in zip(part, whole, strict=True))
        assert part.watts in (None, whole.watts)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def set_modes(root, names, current):
    modes = "\n".join(f"< POWER_MODEL ID={n} NAME={each} >" for n, each in enumerate(names))
    status = f"pmode:{current:04} fmode:quiet"
    write(root, {"etc/nvpmodel.conf": modes, "var/lib/nvpmodel/status": status})


@pytest.mark.parametrize(
    ("names", "current", "expected"),
    [
        (NANO_SUPER_MODES, 0, ("15W", 0, "MAXN_SUPER", 2)),
        (("15W", "7W"), 1, ("7W", 1, "15W", 0)),
        (("MAXN", "MODE_15W", "MODE_30W", "MODE_50W"), 2, ("MODE_30W", 2, "MAXN", 0)),
        (("15W",), 4, None),
    ],
)
def test_the_fastest_mode_is_found_by_its_name(tmp_path, names, current, expected):
    set_modes(tmp_path, names, current)
    assert board.power_mode(tmp_path) == expected


def test_the_monitor_gathers_readings_throttling_and_overcurrents(tmp_path, monkeypatch):
    set_modes(tmp_path, NANO_SUPER_MODES, 1)
    cooling = {"cpufreq-cpu0": 0, "pwm-fan": 3, "devfreq-17000000.gpu": 2, "hot-surface-alert": 1}
    for number, (kind, state) in enumerate(cooling.items()):
        device = f"sys/class/thermal/cooling_device{number}"
        write(tmp_path, {f"{device}/type": kind, f"{device}/cur_state": state})
    counter = "sys/class/hwmon/hwmon3/oc3_event_cnt"
    write(tmp_path, {counter: 42, "sys/class/devfreq/17000000.gpu/cur_freq": 918_000_000})
    write(tmp_path, {"tegrastats": f"#!/bin/sh\necho '{UNDER_LOAD}'; exec sleep 60"})
    (tmp_path / "tegrastats").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with closing(board.BoardMonitor(tmp_path)) as monitor:
        write(tmp_path, {counter: 45})
        deadline = time.monotonic() + 20
        while not monitor.throttled and time.monotonic() < deadline:
            time.sleep(0.01)
    assert monitor.readings == [(1728, 918, None, 55.093, 18.426)]
    assert (monitor.mode.name, monitor.throttled) == ("25W", {"devfreq-17000000.gpu"})
    assert monitor.overcurrents == 3


def test_a_desktop_has_no_readings(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with closing(board.BoardMonitor(tmp_path)) as monitor:
        assert (monitor.mode, monitor.readings, monitor.overcurrents) == (None, [], 0)
