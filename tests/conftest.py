import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, where a thread that spins for work takes a core from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest

from tests.support.data import make_dataset
from tests.support.parts import SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, only a lack of hardware may skip a test."""
    report = yield
    needs_hardware = any(item.get_closest_marker(name) for name in ("gpu", "jetson"))
    if report.skipped and os.environ.get("CI") and not needs_hardware:
        report.outcome, report.longrepr = (
            "failed",
            f"Skipping is not allowed in CI: {report.longrepr[2]}",
        )
    return report


@pytest.fixture(autouse=True)
def _own_cache_and_console(tmp_path, monkeypatch):
    from edge.console import console

    monkeypatch.setenv("SKYSPOT_CACHE", str(tmp_path / "cache"))
    console.quiet = False


@pytest.fixture
def two_aspects(monkeypatch):
    """Most of an export's time goes on reference outputs, with one compilation for each shape."""
    monkeypatch.setattr("edge.reference.ASPECTS", ((9, 16), (4, 3)))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real images, videos and logs in ../shared/data")
    return SHARED


@pytest.fixture
def cli(capsys):
    """Runs `skyspot` in this process, and checks its exit status."""
    from edge.cli import main

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(each) for each in arguments])
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output

    return run


@pytest.fixture(scope="session")
def rendered_dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("rendered"))


@pytest.fixture(scope="session")
def small_bundle():
    """The shipped model at an input of 416 px, which is quick to run."""
    from edge.bundle import load_bundle
    from edge.inference.cpu import OpenVINOBackend
    from edge.manifest import InputConvention
    from edge.reference import record_reference

    bundle = load_bundle().changed(input=InputConvention(long_side=416))
    for precision in "fp32", "int8":
        bundle = record_reference(bundle, OpenVINOBackend(bundle, precision))
    return bundle


@pytest.fixture(scope="session")
def small_model(small_bundle, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.skyspot"
    small_bundle.save(path)
    return path
