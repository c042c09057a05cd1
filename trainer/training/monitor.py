"""What a run shows of itself: a progress bar, TensorBoard, curves and sample predictions."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from edge.console import console, progress_bar
from edge.detections import Detections
from edge.drawing import draw_detections
from edge.files import write_atomically
from edge.images import read_image
from edge.inference.fit import Fit
from trainer.checkpoint import RunState
from trainer.data.dataset import Sample

LOG_STEPS = 50
PLAIN_LINE_SECONDS = 60
SHEET_TILE = (540, 960)


class Monitor:
    def __init__(self, folder: Path, state: RunState) -> None:
        self._folder, self._state = folder, state
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=state.step + 1)
        self._recent: dict[str, list[float]] = defaultdict(list)
        self._bar = progress_bar()
        self._task = self._bar.add_task("Training", total=1)
        self._bar.start()
        self._printed = time.monotonic()

    def close(self) -> None:
        self._bar.stop()
        self._board.close()

    def stepped(self, figures: dict[str, float]) -> None:
        state = self._state
        for name, value in figures.items():
            self._recent[name].append(value)
        self._bar.update(self._task, completed=state.progress)
        if state.step % LOG_STEPS and state.progress < 1:
            return
        means = {name: fmean(values) for name, values in self._recent.items()}
        self._recent.clear()
        self._record(means)
        line = f"Step {state.step}  " + "  ".join(
            f"{name} {value:.3f}" for name, value in means.items()
        )
        self._bar.update(self._task, description=line)
        if not console.is_terminal and time.monotonic() - self._printed > PLAIN_LINE_SECONDS:
            self._printed = time.monotonic()
            console.print(f"{state.progress:4.0%}  {line}")

    def validated(self, ap: float, ap50: float) -> None:
        self._record({"AP": ap, "AP50": ap50})
        console.print(
            f"{self._state.progress:4.0%}  Step {self._state.step}  COCO AP {ap:.2f}, "
            f"AP50 {ap50:.2f}"
        )
        figure = Figure((11, 4), layout="constrained")
        groups = {"Loss": ("class", "box", "teacher"), "Validation, COCO (%)": ("AP", "AP50")}
        for axes, (title, names) in zip(figure.subplots(1, 2), groups.items(), strict=True):
            for name in names:
                if points := [
                    (row["step"], row[name]) for row in self._state.history if name in row
                ]:
                    axes.plot(
                        *zip(*points, strict=True),
                        label=name,
                        marker="o" if len(points) < 30 else "",
                    )
                    axes.legend()
            axes.set(title=title, xlabel="step")
        figure.savefig(self._folder / "curves.png", dpi=90)

    def show(
        self, samples: Sequence[Sample], found: Sequence[Detections], labels: Sequence[str]
    ) -> None:
        """Four validation images, spread over the split, with the model's boxes."""
        tiles = np.zeros((4, *SHEET_TILE, 3), np.uint8)
        for tile, index in zip(tiles, np.linspace(0, len(samples) - 1, 4).astype(int), strict=True):
            frame = read_image(samples[index].path)
            draw_detections(frame, found[index], labels)
            Fit(frame.shape[:2], SHEET_TILE).paint(frame, tile)
        sheet = np.vstack([np.hstack(list(tiles[:2])), np.hstack(list(tiles[2:]))])
        write_atomically(self._folder / "predictions.jpg", cv2.imencode(".jpg", sheet)[1].tobytes())

    def _record(self, figures: dict[str, float]) -> None:
        self._state.history.append({"step": self._state.step} | figures)
        for name, value in figures.items():
            self._board.add_scalar(name, value, self._state.step)
