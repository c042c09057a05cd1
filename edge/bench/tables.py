"""A bench run's figures on a terminal."""

from edge.bench.figures import PERCENTILES, Figures
from edge.console import print_table, results

BOARD_ROWS = {
    "cpu_mhz": "CPU, MHz",
    "gpu_mhz": "GPU, MHz",
    "memory_mhz": "Memory, MHz",
    "celsius": "Hottest, °C",
    "watts": "Watts",
    "joules_a_frame": "Joules a frame",
}


def print_figures(figures: Figures) -> None:
    trials = figures["results"]
    for trial in trials:
        _print_stages(trial)
    rows = {
        "Whole p50, ms": [f"{each['whole']['p50']:.2f}" for each in trials],
        "Whole p99, ms": [f"{each['whole']['p99']:.2f}" for each in trials],
        "Frames a second": [f"{each['fps']:.1f}" for each in trials],
        "… that it could take": [f"{each['max_fps']:.1f}" for each in trials],
        "Frames dropped": [f"{t['dropped']} of {t['dropped'] + t['frames']}" for t in trials],
        "Boxes a frame": [f"{each['objects']:.1f}" for each in trials],
        "Link's thread, CPU ms a frame": [_cell(each["link_cpu_ms"]) for each in trials],
        "Start-up, s": [f"{each['start_up_s']:.2f}" for each in trials],
    }
    if any(each["board"] for each in trials):
        for key, name in BOARD_ROWS.items():
            rows[name] = [_cell((each["board"] or {}).get(key)) for each in trials]
    print_table(
        f"{figures['source']} on {figures['machine']}",
        [["", *(each["name"] for each in trials)], *([name, *row] for name, row in rows.items())],
    )
    results.print(f"Memory: {figures['memory_mib']:.0f} MiB, with all that was compared.")
    if figures["power_mode"]:
        results.print(
            f"Power mode {figures['power_mode']}. Throttled by heat: "
            f"{', '.join(figures['throttled']) or 'never'}. "
            f"By too high a current: {figures['overcurrents']} times."
        )


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _print_stages(trial: Figures) -> None:
    spreads = trial["stages"] | {
        "whole": trial["whole"],
        "whole, with a new object": trial["whole_with_news"],
    }
    frame, size = ("×".join(map(str, trial[key])) for key in ("frame", "input"))
    print_table(
        f"{trial['name']}: {trial['engine']}, {frame} into {size}",
        [
            ["ms", *PERCENTILES],
            *([n, *(f"{ms:.2f}" for ms in each.values())] for n, each in spreads.items() if each),
        ],
    )
    if layers := trial["layers"]:
        print_table(
            "Slowest layers",
            [["", "ms"], *([each["name"], f"{each['ms']:.3f}"] for each in layers)],
        )
