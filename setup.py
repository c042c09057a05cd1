"""The package layout. All other metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["edge*", "trainer*", "calib*", "export*"]), "edge.launch"],
    # ROS 2 owns the import name `launch`, so those files are installed inside `edge`.
    package_dir={"edge.launch": "launch"},
    package_data={
        "edge": ["models/*.skyspot", "tensorrt/*.cu"],
        "edge.ground": ["page/*"],
        "edge.recording": ["page/*"],
        "edge.launch": ["*.yaml", "*.service"],
        "trainer": [f"weights/{name}.safetensors" for name in ("slim", "lean", "mobilenetv4")],
    },
)
