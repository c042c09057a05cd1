"""Fuzz one reader with atheris: python -m benchmarks.fuzz TARGET [-max_total_time=60]

An input that crashes it, takes over 10 s or needs 2 GB is saved in runs/fuzz.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.modules.pop("zipfile", None)  # so that it is imported again, and guides the fuzzer
with atheris.instrument_imports(include=["edge", "zipfile"]):
    from benchmarks.fuzz_seeds import seeds
    from benchmarks.fuzz_targets import TARGETS

if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in TARGETS:
        sys.exit(f"Name a target: {', '.join(TARGETS)}")
    name, *options = sys.argv[1:]
    (corpus := Path("runs/fuzz") / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()[name]):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = ["-max_total_time=60", "-timeout=10", f"-artifact_prefix={corpus}-"]
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [sys.argv[0], str(corpus), *limits, *options]
        atheris.Setup(arguments, lambda data: TARGETS[name](data, Path(scratch)))
        atheris.Fuzz()
