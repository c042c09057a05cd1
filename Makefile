# Each target sets up what it needs. The demo's environment has no torch.
PYTHON ?= python3
# A Jetson's OpenCV and TensorRT belong to its system Python.
JETSON := $(findstring tegra,$(shell uname -r))
VENV = -m venv $(if $(JETSON),--system-site-packages)
# onnxruntime and NVIDIA's bindings, which only the tests need, have no build for a later Python.
TEST_PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),$(PYTHON))

.PHONY: demo test parts lint

demo: .venv-demo/.ready
	.venv-demo/bin/skyspot build
	.venv-demo/bin/skyspot demo $(ARGS)

test: parts
	.venv/bin/pytest --numprocesses 2 --dist loadfile $(ARGS)

parts: .venv/.ready
	.venv/bin/python -m tests.fetch_parts

lint: .venv/.ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/.ready: pyproject.toml setup.py
	$(PYTHON) $(VENV) .venv-demo
	.venv-demo/bin/pip install --quiet --editable '.$(if $(JETSON),[jetson])'
	touch $@

.venv/.ready: pyproject.toml setup.py constraints.txt .python-version
	$(TEST_PYTHON) $(VENV) .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[train,import,dev]'
	touch $@
