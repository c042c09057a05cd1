"""The stand-in, and so all that our code uses, against NVIDIA's real bindings."""

import enum
import inspect
import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.fetch_parts import PARTS_PYTHON
from tests.support.fake_tensorrt import VERSIONS, make_module
from tests.support.parts import ROOT, part

DESCRIBE = """
import json, tensorrt_bindings as trt
from edge.tensorrt.libraries import recording_logger
from export.engine import plan

logger = recording_logger(trt)
logger.log(trt.ILogger.Severity.ERROR, "boom")
logger.log(trt.ILogger.Severity.INFO, "chatter")
if hasattr(trt, "IProgressMonitor"):
    assert isinstance(plan._monitor(trt, print), trt.IProgressMonitor)
classes = {name: each for name, each in vars(trt).items() if isinstance(each, type)}
classes["Severity"] = trt.ILogger.Severity
api = {
    name: {key: int(value) for key, value in each.__members__.items()}
    if hasattr(each, "__members__")
    else {key: str(getattr(each, key).__doc__) for key in dir(each)}
    for name, each in classes.items()
}
print(json.dumps({"version": trt.__version__, "logged": logger.take_errors(), "api": api}))
"""


def takes(documentation, names):
    """Whether one overload in a pybind11 docstring takes these arguments, and needs no more."""
    for signature in re.findall(r"\(self: [\w.]+(.*)\) ->", documentation):
        parameters = re.findall(r", (\w+): [\w.]+( =)?", signature)
        given, rest = parameters[: len(names)], parameters[len(names) :]
        if [name for name, _ in given] == names and all(default for _, default in rest):
            return True
    return False


@pytest.mark.parametrize("version", VERSIONS)
def test_every_name_and_signature_is_real(version):
    folder = part(f"tensorrt-{version}")
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(folder)}
    real = json.loads(
        subprocess.check_output([PARTS_PYTHON, "-c", DESCRIBE], env=environment, cwd=ROOT)
    )
    fake, api = make_module(version, SimpleNamespace(cuda=None)), real["api"]
    assert real["version"].startswith(version)
    assert real["logged"] == "boom"
    # Our code branches on these two, so their absence must be real too.
    assert ("FP16" in api["BuilderFlag"]) == hasattr(fake.BuilderFlag, "FP16")
    assert ("IProgressMonitor" in api) == hasattr(fake, "IProgressMonitor")

    signatures = 0
    for kind in [each for each in vars(fake).values() if isinstance(each, type)] + [
        fake.ILogger.Severity
    ]:
        theirs = api[kind.__name__]
        if issubclass(kind, enum.Enum):
            assert {each.name: each.value for each in kind}.items() <= theirs.items()
            continue
        for name, member in vars(kind).items():
            if name == "__init__" or not name.startswith("_"):
                assert name in theirs, f"{kind.__name__}.{name}"
                if inspect.isfunction(member):
                    assert takes(theirs[name], list(inspect.signature(member).parameters)[1:]), (
                        theirs[name]
                    )
                    signatures += 1
    assert signatures >= 20
