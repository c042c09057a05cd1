"""INT8 on processors whose 8-bit sums overflow."""

import os
import subprocess
import sys

import numpy as np
import pytest

from edge.inference import cpu
from edge.inference.overflow import sums_exactly
from tests.support.data import view_of_traffic
from tests.support.fake_tensorrt import reference_session
from tests.support.parts import ROOT, cpu_precision

RUN = """
import sys, numpy
from edge.bundle import load_bundle
from edge.inference.cpu import CpuGraph
outputs = CpuGraph(load_bundle().graph("int8"))(numpy.load(sys.argv[1]))
numpy.save(sys.argv[2], outputs["logits0"])
"""


def test_the_probe_agrees_with_the_processors_flags():
    assert cpu.has_exact_int8() == (cpu_precision() == "int8")


def test_the_probe_passes_products_too_small_to_overflow():
    assert sums_exactly(cpu._core(), cpu._options("f32"), weight=63)


@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_int8_gives_what_the_graph_says(instructions, small_bundle, tmp_path):
    canvas, files = view_of_traffic(size=(416, 256))[0], (tmp_path / "in.npy", tmp_path / "out.npy")
    np.save(files[0], canvas)
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    subprocess.check_call([sys.executable, "-c", RUN, *files], env=environment, cwd=ROOT)
    session = reference_session(small_bundle.graph("int8"))
    (expected,) = session.run(["logits0"], {"frames": canvas[None]})
    likeliest = expected >= np.sort(expected, None)[-200]
    assert np.abs(np.load(files[1]) - expected)[likeliest].mean() < 0.2
