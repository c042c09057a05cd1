"""The figures in docs/geolocation.md and docs/mavlink.md.

From the repository's root: python -m benchmarks.mapping tracking|geolocation|radio|survey
"""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import typer

from edge.detections import Detections
from edge.geo.locate import Locator, View
from edge.profile import CameraSettings, GeoSettings, TrackingSettings
from edge.tracking.atlas import Atlas
from edge.tracking.kinds import Kinds
from edge.tracking.tracker import Tracker
from tests.support import geo_trials, radio, virtual_survey, world
from tests.support.parts import SHARED

app = typer.Typer(pretty_exceptions_enable=False)


@app.command()
def tracking(objects: int = 300, frames: int = 600) -> None:
    """Thread CPU time for a frame, with a tenth of the boxes missed and as many false ones."""
    random, kinds = np.random.default_rng(0), Kinds(radio.LABELS)
    tracker, atlas = Tracker(kinds, TrackingSettings()), Atlas(kinds, 8)
    camera, size = CameraSettings(hfov=world.HFOV), np.array(world.SHAPE[::-1])
    locator, telemetry = Locator(camera, GeoSettings()), geo_trials.listening(camera)
    centres, halves = random.uniform(0, size, (objects, 2)), random.uniform(5, 16, (objects, 2))
    classes, scores = random.integers(10, size=objects), np.linspace(0.9, 0.3, objects)
    motion, costs = np.array([[1.0, 0, 0], [0, 1, 4]]), []
    for frame in range(frames):
        now, centres = frame / 30, (centres + motion[:, 2]) % size
        position = np.array([frame * 4 * 80 / world.camera_matrix()[0, 0], 0, -80])
        geo_trials.tell(telemetry, world.pose_messages(now, position), now)
        seen = centres + random.normal(0, 1, centres.shape)
        false = random.random(objects) < 0.1
        seen[false] = random.uniform(0, size, (false.sum(), 2))
        found = Detections(np.c_[seen - halves, seen + halves].astype(np.float32), scores, classes)
        began = time.thread_time()
        tracks = tracker.update(found, now, motion)
        tracked = time.thread_time()
        if frame > 30:
            view = locator.view(telemetry.pose_at(now), world.SHAPE)
            assert isinstance(view, View)
            fixes = view.locate((tracks.xyxy[:, :2] + tracks.xyxy[:, 2:]) / 2)
            located = time.thread_time()
            atlas.update(tracks, fixes, view.source, now, world.SHAPE)
            costs.append(np.diff([began, tracked, located, time.thread_time()]))
    stages = np.array(costs).T * 1000
    for name, each in zip(
        ("track", "locate", "atlas", "all"), [*stages, stages.sum(0)], strict=True
    ):
        print(f"{name}: median {np.median(each):.2f} ms, 95% {np.percentile(each, 95):.2f} ms")


@app.command()
def geolocation(trials: int = 1000) -> None:
    for name, case in {
        "looking down": (-90, 0, 0, 0),
        "45°, yawing, delay set": (-45, 30, 0.1, 100),
        "45°, yawing, delay not set": (-45, 30, 0.1, 0),
    }.items():
        print(f"{name}: median {np.median(geo_trials.exact_errors(*case)):.3f} m")
    sources = "elevation", "rangefinder", "terrain", "home"
    with tempfile.TemporaryDirectory() as folder:
        for pitch, source, slope in product((-90, -45), sources, (0, 20)):
            errors, radii = geo_trials.noisy_trials(source, slope, pitch, Path(folder), trials)
            print(
                f"pitch {pitch}, {source}, slope {slope}: holds {(errors <= radii).mean():.1%}, "
                f"median error {np.median(errors):.1f} m, median radius {np.median(radii):.1f} m"
            )


@app.command("radio")
def link(seeds: int = 30) -> None:
    counts, busiest = np.transpose([radio.delivered_in_time(seed) for seed in range(seeds)])
    print(f"delivered {counts.mean():.1f}%, by seed {counts}; busiest second {busiest.max()} B")
    print(f"{radio.records_a_second():.1f} located objects a second")


@app.command()
def survey(every: int = 4, gps_error: float = 0) -> None:
    paths = sorted((SHARED / "visdrone/val/images").glob("*.jpg"))[::every]
    totals = virtual_survey.survey(paths, gps_error)
    shares = (
        f"{name} {totals[name] / totals['objects']:.1%}" for name in ("missed", "twice", "other")
    )
    print(f"{len(paths)} images, {totals['objects']} objects: {', '.join(shares)}")


if __name__ == "__main__":
    app()
