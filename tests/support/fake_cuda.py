"""A strict stand-in for pycuda.

Work on a stream runs only when something waits for it, so a missing wait gives wrong data. The real
kernel source is compiled for the CPU. Any misuse raises, and is also kept in `faults`.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
import time
import weakref
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np

KERNEL_SHIM = """
#include <algorithm>
#include <cmath>
#include <cstddef>
#define __global__
#define __device__
using std::min;
static struct { int x, y; } blockIdx, blockDim, threadIdx;
%s
typedef unsigned char* Bytes;
extern "C" void launch(int gx, int gy, int bx, int by, Bytes a, Bytes b, Bytes c, int* n) {
    blockDim = {bx, by};
    for (blockIdx.y = 0; blockIdx.y < gy; ++blockIdx.y)
    for (blockIdx.x = 0; blockIdx.x < gx; ++blockIdx.x)
    for (threadIdx.y = 0; threadIdx.y < by; ++threadIdx.y)
    for (threadIdx.x = 0; threadIdx.x < bx; ++threadIdx.x)
        fit(a, b, c, n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7],
            n[8], n[9], n[10], n[11], n[12], n[13], n[14]);
}
"""
POISON = 0xFF
_compiled = {}


class Error(Exception):
    pass


class FakeCuda:
    def __init__(self, integrated=False, device_name="Orin"):
        self.faults, self.log, self.allocations = [], [], 0
        self._owner, self._memory, self._streams = None, {}, {}
        self._pinned, self._handles = weakref.WeakValueDictionary(), itertools.count(1)
        device = SimpleNamespace(
            name=lambda: device_name,
            compute_capability=lambda: (8, 7),
            get_attribute=lambda attribute: {"integrated": int(integrated)}[attribute],
            retain_primary_context=lambda: SimpleNamespace(push=self._push, pop=self._pop),
        )
        self.driver = SimpleNamespace(
            Error=Error,
            CompileError=Error,
            init=lambda: None,
            Device=lambda index: [device][index],
            device_attribute=SimpleNamespace(INTEGRATED="integrated"),
            event_flags=SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2),
            host_alloc_flags=SimpleNamespace(DEVICEMAP=2),
            Stream=lambda: Stream(self),
            Event=lambda flags=0: Event(self, timed=not flags & 2),
            mem_alloc=lambda size: DeviceMemory(self, size),
            pagelocked_empty=self._pagelocked_empty,
            memcpy_htod=self._memcpy_htod,
            memcpy_htod_async=self._memcpy_htod_async,
            memcpy_dtoh_async=self._memcpy_dtoh_async,
            module_from_buffer=self._module_from_buffer,
        )
        self.compiler = SimpleNamespace(compile=self._compile)

    def require(self, condition, fault):
        if not condition:
            self.faults.append(fault)
            raise Error(fault)

    def in_context(self):
        self.require(self._owner == threading.get_ident(), "CUDA was used outside its thread")

    def _push(self):
        self.require(self._owner is None, "two threads hold the context")
        self._owner = threading.get_ident()

    def _pop(self):
        self.in_context()
        self.require(not self._memory, "memory outlives the context")
        self._owner = None

    def allocate(self, owner, size):
        self.in_context()
        self.require(type(size) is int and size > 0, f"{size!r} is no size")
        self.allocations += 1
        block = np.full(size, POISON, np.uint8)
        self._memory[block.ctypes.data] = block
        weakref.finalize(owner, self._free, block.ctypes.data)
        return block

    def _free(self, address):
        del self._memory[address]
        if self._owner != threading.get_ident():
            self.faults.append("memory was freed outside the CUDA thread")

    def at(self, address, size):
        self.require(int(address) in self._memory, "no allocation starts at this address")
        block = self._memory[int(address)]
        self.require(size <= block.size, f"{size} bytes do not fit {block.size}")
        return block[:size]

    def stream(self, handle):
        self.require(handle in self._streams, "this is the default stream, or none")
        return self._streams[handle]

    def _pagelocked_empty(self, shape, dtype, order="C", mem_flags=0):
        owner = HostMemory(self, shape, np.dtype(dtype), mapped=bool(mem_flags & 2))
        self._pinned[owner.address] = owner
        return np.asarray(owner)

    def _host_bytes(self, array):
        self.require(
            array.ctypes.data in self._pinned, "an asynchronous copy needs page-locked memory"
        )
        self.require(array.flags.c_contiguous, "a copy needs contiguous memory")
        return self.at(array.ctypes.data, array.nbytes)

    def _memcpy_htod(self, dest, src):
        self.in_context()
        self.at(dest, src.nbytes)[:] = src

    def _memcpy_htod_async(self, dest, src, stream):
        source, target = self._host_bytes(src), self.at(dest, src.nbytes)
        queued = source.copy()

        def copy():
            self.require(np.array_equal(source, queued), "a buffer changed before its upload ran")
            target[:] = source

        stream.add("upload", copy)

    def _memcpy_dtoh_async(self, dest, src, stream):
        target, source = self._host_bytes(dest), self.at(src, dest.nbytes)
        target[:] = POISON
        stream.add("download", lambda: np.copyto(target, source))

    def _compile(self, source, nvcc, no_extern_c, cache_dir):
        self.in_context()
        if source not in _compiled:
            with tempfile.TemporaryDirectory() as folder:
                command = [
                    "g++",
                    "-O2",
                    "-shared",
                    "-fPIC",
                    "-x",
                    "c++",
                    "-",
                    "-o",
                    f"{folder}/kernel.so",
                ]
                subprocess.run(command, input=KERNEL_SHIM % source, text=True, check=True)
                _compiled[source] = Path(folder, "kernel.so").read_bytes()
        return _compiled[source]

    def _module_from_buffer(self, buffer):
        self.in_context()
        with tempfile.NamedTemporaryFile() as file:
            file.write(buffer)
            file.flush()
            library = ctypes.CDLL(file.name)
        return SimpleNamespace(get_function=lambda name: {"fit": Kernel(self, library)}[name])


class DeviceMemory:
    def __init__(self, cuda, size):
        self._address = cuda.allocate(self, size).ctypes.data

    def __int__(self):
        return self._address


class HostMemory:
    def __init__(self, cuda, shape, dtype, mapped):
        self._cuda, self._mapped = cuda, mapped
        self.address = cuda.allocate(self, int(np.prod(shape)) * dtype.itemsize).ctypes.data
        shape = tuple(np.atleast_1d(shape).tolist())
        self.__array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (self.address, False),
            "version": 3,
        }

    def get_device_pointer(self):
        self._cuda.require(self._mapped, "this memory is not mapped")
        return self.address


class Stream:
    def __init__(self, cuda):
        cuda.in_context()
        self._cuda, self._queue, self.added, self._done = cuda, deque(), 0, 0
        self.handle = next(cuda._handles)
        cuda._streams[self.handle] = self

    def add(self, name, work):
        self._cuda.in_context()
        self._cuda.log.append(("queued", name))
        self._queue.append((name, work))
        self.added += 1

    def run_until(self, count):
        self._cuda.in_context()
        while self._done < count:
            name, work = self._queue.popleft()
            self._done += 1
            work()
            self._cuda.log.append(("ran", name))

    def synchronize(self):
        self.run_until(self.added)

    def wait_for_event(self, event):
        stream, count = event.mark
        self.add("wait", lambda: stream.run_until(count))


class Event:
    def __init__(self, cuda, timed):
        cuda.in_context()
        self._cuda, self._timed, self.mark, self._reached = cuda, timed, None, None

    def record(self, stream):
        self._reached = None
        stream.add("event", lambda: setattr(self, "_reached", time.perf_counter()))
        self.mark = stream, stream.added

    def synchronize(self):
        self.mark[0].run_until(self.mark[1])

    def time_since(self, event):
        for each in self, event:
            self._cuda.require(each._timed and each._reached, "this event has no time, or none yet")
        return (self._reached - event._reached) * 1000


class Kernel:
    def __init__(self, cuda, library):
        self._cuda, self._library = cuda, library

    def prepare(self, arg_types):
        self._cuda.require(arg_types == "PPP" + "i" * 15, "the kernel takes 3 pointers and 15 ints")

    def prepared_async_call(self, grid, block, stream, *arguments):
        cuda = self._cuda
        cuda.require(
            len(arguments) == 18 and all(type(each) is int for each in arguments), "wrong arguments"
        )
        cuda.require(len(block) == 3 and np.prod(block) <= 1024, "wrong block")
        frame, tones, target, stride, channels, _, top, _, height, _, _, _, _, columns, rows, *_ = (
            arguments
        )
        cuda.at(frame, (top + height) * stride * channels)
        cuda.at(target, rows * columns * 3)
        if tones:
            cuda.at(tones, 768)
        pointers, numbers = map(ctypes.c_void_p, arguments[:3]), (ctypes.c_int * 15)(*arguments[3:])
        stream.add("kernel", lambda: self._library.launch(*grid, *block[:2], *pointers, numbers))
