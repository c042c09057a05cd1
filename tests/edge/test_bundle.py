import json
import zipfile

import numpy as np
import onnx
import pytest

from edge.bundle import SHIPPED_BUNDLE, Bundle, load_bundle
from edge.errors import UserError


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for each in old.namelist():
            if (content := change(old.read(each)) if each == name else old.read(each)) is not None:
                new.writestr(each, content)
    return target


@pytest.fixture
def tiny(tmp_path):
    Bundle(load_bundle().manifest, {"float.onnx": b"graph" * 40}).save(tmp_path / "tiny.skyspot")
    return tmp_path / "tiny.skyspot"


def test_the_shipped_bundle_is_as_the_format_says():
    bundle = load_bundle()
    assert SHIPPED_BUNDLE.stat().st_size < 10e6
    assert bundle.has_int8
    assert "non-commercial" in bundle.manifest.terms[0]
    for precision in "fp32", "int8":
        model = onnx.load_from_string(bundle.graph(precision))
        tensor = model.graph.input[0].type.tensor_type
        assert (model.opset_import[0].version, tensor.elem_type) == (17, onnx.TensorProto.UINT8)
        assert [each.dim_param or each.dim_value for each in tensor.shape.dim] == [
            "batch",
            "height",
            "width",
            3,
        ]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("float.onnx", lambda content: content + b"!", "float.onnx does not match its hash"),
        ("float.onnx", lambda content: None, "part is missing"),
        (
            "manifest.json",
            lambda content: json.dumps(json.loads(content) | {"format": 99}),
            "Upgrade Skyspot",
        ),
        (
            "manifest.json",
            lambda content: json.dumps(json.loads(content) | {"threshold": 7}),
            "threshold is wrong",
        ),
        ("manifest.json", lambda content: b"[]", "part is missing"),
    ],
)
def test_a_changed_bundle_is_refused_with_the_cause(tiny, tmp_path, name, change, cause):
    with pytest.raises(UserError, match=cause):
        load_bundle(rewritten(tiny, tmp_path / "changed.skyspot", name, change))


def test_random_damage_is_refused_or_harmless(tiny):
    random, whole, original = np.random.default_rng(0), tiny.read_bytes(), load_bundle(tiny)
    refused = 0
    for trial in range(400):
        damaged, place = bytearray(whole), random.integers(len(whole))
        damaged[place] ^= random.integers(1, 256)
        tiny.write_bytes(damaged[:place] if trial % 4 == 0 else damaged)
        try:
            assert load_bundle(tiny) == original
        except UserError:
            refused += 1
    assert refused > 300
