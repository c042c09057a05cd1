"""`first_weights.py BACKBONE OUT`: the start of `train --from imagenet`, as a small checkpoint."""

import sys
from pathlib import Path

from trainer.checkpoint import Checkpoint, Header
from trainer.training.start import first_network

MIN_HALVED = 10_000  # weights in a tensor; the small ones hold statistics that FP16 would spoil


def main(backbone: str, out: Path) -> None:
    # A run gives its own classes fresh heads, so one that no dataset has will do.
    network, spec, *_ = first_network("imagenet", 0, labels=("none yet",), backbone=backbone)
    weights = {
        name: each.half() if each.numel() >= MIN_HALVED else each
        for name, each in network.state_dict().items()
    }
    Checkpoint(Header(spec=spec), weights).save(out)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
