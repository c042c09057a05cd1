"""p99 over p50 of `Detector()`, beside that of a fixed matrix product on the same cores.

    python -m benchmarks.tail IMAGES

The product does the same work every time, so its own tail is the machine's.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.common import alternate
from benchmarks.speed import full_hd_frames
from edge import Detector

MATRIX_SIDE = 960  # takes about as long as a frame


def main(images: Path) -> None:
    frames, detector = full_hd_frames(images), Detector()
    matrix, product = np.ones((2, MATRIX_SIDE, MATRIX_SIDE), np.float32)
    jobs = {
        "Detector()": lambda index: detector(frames[index % len(frames)]),
        "A matrix product": lambda _: np.matmul(matrix, matrix, out=product),
    }
    # NumPy's threads spin for a tenth of a second after their last job.
    for name, times in alternate(jobs, rounds=15, calls=100, pause=0.3).items():
        p50, p99 = np.percentile(times, [50, 99])
        print(f"{name:18} p50 {p50:5.2f} ms   p99 {p99:5.2f} ms   {p99 / p50:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
