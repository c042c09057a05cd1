"""Loading TensorRT and pycuda, and the one thread that may call them."""

import platform
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from edge.errors import UserError

Result = TypeVar("Result")


def is_jetson() -> bool:
    return "tegra" in platform.release()


def load(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        remedy = "pip install '.[tensorrt]'"
        if is_jetson():
            remedy = (
                "pip install '.[jetson]' in a venv made with --system-site-packages from "
                "JetPack's Python"
            )
        raise UserError(
            f"Cannot import {name} ({error}). In Skyspot's folder, run {remedy}."
        ) from None


def tensorrt_is_usable() -> bool:
    try:
        # pycuda first: it fails fast on a machine with no driver.
        _driver()
        load("tensorrt")
    except UserError:
        return False
    return True


def _driver() -> Any:
    cuda = load("pycuda.driver")
    try:
        cuda.init()
        cuda.Device(0)
    except cuda.Error as error:
        raise UserError(
            f"CUDA finds no usable GPU ({error}). Check the driver, or use --backend openvino."
        ) from None
    return cuda


@cache
def recording_logger(trt: Any) -> Any:
    """TensorRT returns None or False on failure, and gives the reason only to its logger.

    It keeps the first logger that it is given for the whole process, hence the cache.
    """

    class Logger(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors = [*self.errors[-4:], message]

        def take_errors(self) -> str:
            errors, self.errors = self.errors, []
            return " ".join(errors) or "TensorRT gave no reason"

    return Logger()


class Gpu:
    """The thread that owns the CUDA context. All that touches CUDA goes through `call`."""

    def __init__(self) -> None:
        self.cuda = _driver()
        device = self.cuda.Device(0)
        self.name = "{} sm_{}{}".format(device.name(), *device.compute_capability())
        self.shares_memory = bool(device.get_attribute(self.cuda.device_attribute.INTEGRATED))
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        # A daemon, so that it still serves the clean-up that runs at exit.
        self._thread = Thread(target=self._serve, name="cuda", daemon=True)
        self._thread.start()
        # The primary context is the one that TensorRT's CUDA runtime uses.
        self._context = self.call(device.retain_primary_context)
        self.call(self._context.push)

    def _serve(self) -> None:
        while task := self._tasks.get():
            work, result = task
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)
            del task, work, result

    def call(self, work: Callable[[], Result]) -> Result:
        if not self._thread.is_alive():
            raise UserError("This detector is closed. Make a new one.")
        result: Future[Result] = Future()
        self._tasks.put((work, result))
        return result.result()

    def close(self) -> None:
        self.call(self._context.pop)
        self._tasks.put(None)
        self._thread.join()
