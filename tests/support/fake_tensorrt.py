"""A strict stand-in for TensorRT that runs the graph with onnxruntime.

test_tensorrt_api.py holds each of its public names, signatures and enum values to NVIDIA's real
bindings. Its classes have no room for other attributes, so our code can use nothing else.
"""

import enum
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx
import onnxruntime

from tests.support.fake_cuda import FakeCuda

VERSIONS = {"8.6": "8.6.1", "10.3": "10.3.0", "10.16": "10.16.1.11", "11": "11.4.0.106"}


def install(monkeypatch, version="10.3", **device):
    """Make `import tensorrt` and `import pycuda` give the stand-ins."""
    cuda = FakeCuda(**device)
    state = SimpleNamespace(cuda=cuda, builds=[], spoil=lambda outputs: None, build_error=None)
    modules = {
        "tensorrt": make_module(version, state),
        "pycuda.driver": cuda.driver,
        "pycuda.compiler": cuda.compiler,
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr("edge.tensorrt.kernel.shutil", SimpleNamespace(which=lambda name: name))
    return state


def make_module(version, state):
    major, cuda = int(version.split(".")[0]), state.cuda
    stamp = f"{version}\n".encode()
    BuilderFlag = enum.Enum("BuilderFlag", {"FP16": 0, "INT8": 1} if major < 11 else {})
    creation = {
        8: {"EXPLICIT_BATCH": 0},
        10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
        11: {"STRONGLY_TYPED": 0},
    }
    NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", creation[major])
    MemoryPoolType = enum.Enum("MemoryPoolType", {"WORKSPACE": 0})
    DataType = enum.Enum("DataType", {"FLOAT": 0, "INT32": 3, "UINT8": 5})
    types = {
        "tensor(float)": (DataType.FLOAT, np.float32),
        "tensor(int32)": (DataType.INT32, np.int32),
        "tensor(uint8)": (DataType.UINT8, np.uint8),
    }

    class ILogger:
        Severity = enum.IntEnum("Severity", {"ERROR": 1})

        def log(self, severity, msg): ...

    class IProgressMonitor:
        def phase_start(self, phase_name, parent_phase, num_steps): ...
        def step_complete(self, phase_name, step): ...
        def phase_finish(self, phase_name): ...

    class IProfiler:
        def report_layer_time(self, layer_name, ms): ...

    class ParserError:
        __slots__ = ("_text",)

        def desc(self):
            return self._text

    class OnnxParser:
        __slots__ = ("_errors", "_network")

        def __init__(self, network, logger):
            self._network, self._errors = network, []

        def parse(self, model):
            parsed = onnx.load_from_string(model)
            onnx.checker.check_model(parsed, full_check=True)
            if major == 8 and (parsed.opset_import[0].version > 17 or not self._network.flags & 1):
                self._errors.append("8.6 needs opset 17 or lower, and an explicit batch")
            self._network.model = parsed
            return not self._errors

        @property
        def num_errors(self):
            return len(self._errors)

        def get_error(self, index):
            error = ParserError()
            error._text = self._errors[index]
            return error

    class ITimingCache:
        __slots__ = ("_content",)

        def serialize(self):
            return memoryview(stamp)

    class IBuilderConfig:
        __slots__ = (
            "_cache",
            "_flags",
            "_workspace",
            *(["progress_monitor"] if major >= 10 else []),
        )

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = {MemoryPoolType.WORKSPACE: pool_size}[pool]

        def set_flag(self, flag):
            self._flags.add(BuilderFlag(flag).name)

        def create_timing_cache(self, serialized_timing_cache):
            cache = ITimingCache()
            cache._content = bytes(serialized_timing_cache)
            return cache if cache._content in (b"", stamp) else None

        def set_timing_cache(self, cache, ignore_mismatch):
            self._cache = cache._content
            return True

    class Builder:
        __slots__ = ("_logger",)

        def __init__(self, logger):
            cuda.in_context()
            self._logger = logger

        def create_network(self, flags):
            return SimpleNamespace(flags=flags)

        def create_builder_config(self):
            config = IBuilderConfig()
            config._flags = set()
            return config

        def build_serialized_network(self, network, config):
            cuda.in_context()
            model = network.model
            half = any(
                each.data_type == onnx.TensorProto.FLOAT16 for each in model.graph.initializer
            )
            int8 = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
            cuda.require(
                major == 11 or int8 == ("INT8" in config._flags), "Q/DQ goes with the INT8 flag"
            )
            state.builds.append(
                SimpleNamespace(
                    flags=config._flags,
                    half=half,
                    workspace=config._workspace,
                    timings=config._cache,
                )
            )
            if major >= 10:
                config.progress_monitor.phase_start("all", None, 1)
                cuda.require(
                    config.progress_monitor.step_complete("all", 0), "the build was cancelled"
                )
                config.progress_monitor.phase_finish("all")
            if state.build_error:
                return self._logger.log(ILogger.Severity.ERROR, state.build_error)
            return memoryview(stamp + model.SerializeToString())

    class IExecutionContext:
        __slots__ = ("_addresses", "_engine", "profiler")

        def set_tensor_address(self, name, memory):
            cuda.require(
                type(memory) is int and name in self._engine._tensors, "wrong tensor or address"
            )
            self._addresses[name] = memory
            return True

        def execute_async_v3(self, stream_handle):
            arrays = {}
            for name, tensor in self._engine._tensors.items():
                dtype = np.dtype(types[tensor.type][1])
                memory = cuda.at(self._addresses[name], int(np.prod(tensor.shape)) * dtype.itemsize)
                arrays[name] = memory.view(dtype).reshape(tensor.shape)
            session, (source, *names) = self._engine._session, arrays

            def execute():
                outputs = dict(
                    zip(names, session.run(names, {source: arrays[source]}), strict=True)
                )
                state.spoil(outputs)
                if self.profiler:
                    self.profiler.report_layer_time("the whole graph", 2.0)
                for name in names:
                    np.copyto(arrays[name], outputs[name], casting="no")

            cuda.stream(stream_handle).add("engine", execute)
            return True

    class ICudaEngine:
        __slots__ = ("_session", "_tensors")

        @property
        def num_io_tensors(self):
            return len(self._tensors)

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_shape(self, name):
            return self._tensors[name].shape

        def get_tensor_dtype(self, name):
            return types[self._tensors[name].type][0]

        def create_execution_context(self):
            cuda.in_context()
            context = IExecutionContext()
            context._engine, context._addresses, context.profiler = self, {}, None
            return context

    class Runtime:
        __slots__ = ("_logger",)

        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            cuda.in_context()
            if not serialized_engine.startswith(stamp):
                return self._logger.log(
                    ILogger.Severity.ERROR, "The engine plan file is not compatible"
                )
            engine = ICudaEngine()
            engine._session = reference_session(serialized_engine[len(stamp) :])
            engine._tensors = {
                each.name: each
                for each in engine._session.get_inputs() + engine._session.get_outputs()
            }
            return engine

    module = ModuleType("tensorrt")
    module.__version__ = VERSIONS[version]
    public = [
        BuilderFlag,
        NetworkDefinitionCreationFlag,
        MemoryPoolType,
        DataType,
        ILogger,
        IProfiler,
        ParserError,
        OnnxParser,
    ]
    public += [ITimingCache, IBuilderConfig, Builder, IExecutionContext, ICudaEngine, Runtime]
    for each in public + [IProgressMonitor] * (major >= 10):
        setattr(module, each.__name__, each)
    return module


def reference_session(graph):
    """onnxruntime with no rewriting, so that it computes just what the graph says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
