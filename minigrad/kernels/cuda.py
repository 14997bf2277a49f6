"""The GPU driver: compile the same fused loop with numba.cuda, and give each block to 256 threads.

A launch passes its coefficients by value and returns at once: nothing is copied and nobody waits.
"""

from __future__ import annotations

import functools
import importlib.metadata
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from minigrad import kernels
from minigrad.devices import INSTALL_CUDA, Array, DeviceError, require_cupy
from minigrad.kernels import blocks, fusion, rules
from minigrad.kernels.blocks import ADDRESSES, START, STOP, TENSOR
from minigrad.kernels.fusion import Update
from minigrad.kernels.rules import Scalar
from minigrad.param import layout_of

try:
    # Numba has an old CUDA target of its own under the same name, so ask for the package.
    NUMBA_CUDA_VERSION = importlib.metadata.version("numba-cuda")
    from numba import cuda
except ImportError as error:
    raise DeviceError(f"GPU kernels need numba-cuda ({error}). {INSTALL_CUDA}") from None

# numba-cuda 0.30 refers to this name when it first compiles, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
THREADS = 256  # a power of two, for `block_max`
BLOCK_SIZE = 2_048


def device_function(function: Scalar) -> Scalar:
    """Make a function callable from a kernel. The simulator's wrapper would refuse keywords."""
    return function if SIMULATED else cuda.jit(function, device=True, inline="always")


def _pointer(real: type) -> Scalar:
    if SIMULATED:
        return fusion.python_pointer(real)
    from numba.cuda import extending, types

    return fusion.compiled_pointer(real, extending.intrinsic, types)


def write_kernels(update: Update, real: type, strided: bool) -> list[Scalar]:
    """Return `sweep` and, for a rule that asks for a peak, `scan` and `merge`, all uncompiled."""
    pointer = _pointer(real)
    sweep_loop = update.build("sweep", strided, real, device_function, pointer)

    def sweep(table: Array, c: tuple[float, ...], peaks: Array) -> None:
        block = table[cuda.blockIdx.x]
        sweep_loop(block, cuda.threadIdx.x, cuda.blockDim.x, c, peaks[block[TENSOR]])

    if not rules.signature(update.rule).peak:
        return [sweep]

    scan_loop = update.build("scan", strided, real, device_function, pointer)
    larger, lowest, threads = device_function(fusion.larger), real(-np.inf), THREADS

    @device_function
    def block_max(value: float, out: Array) -> None:
        """Write the largest of this block's threads' values, halving their number each round."""
        values, me = cuda.shared.array(threads, real), cuda.threadIdx.x
        values[me] = value
        half = threads // 2
        while half > 0:
            cuda.syncthreads()
            if me < half:
                values[me] = larger(values[me], values[me + half])
            half //= 2
        if me == 0:
            out[cuda.blockIdx.x] = values[0]

    def scan(table: Array, c: tuple[float, ...], block_peaks: Array) -> None:
        block = table[cuda.blockIdx.x]
        block_max(scan_loop(block, cuda.threadIdx.x, cuda.blockDim.x, c, lowest), block_peaks)

    def merge(bounds: Array, block_peaks: Array, peaks: Array) -> None:
        tensor, peak = cuda.blockIdx.x, lowest
        for b in range(bounds[tensor] + cuda.threadIdx.x, bounds[tensor + 1], cuda.blockDim.x):
            peak = larger(peak, block_peaks[b])
        block_max(peak, peaks)

    return [sweep, scan, merge]


def signatures(update: Update, real: type) -> list[tuple[Any, ...]]:
    """Return the argument types of `sweep`, `scan` and `merge`."""
    from numba.cuda import types

    number = getattr(types, real.__name__)
    vector, c = number[::1], types.UniTuple(number, update.coefficient_count())
    return [(types.int64[:, ::1], c, vector)] * 2 + [(types.int64[::1], vector, vector)]


_compiled: dict[str, list[Any]] = {}


def _compile(update: Update, real: type, strided: bool) -> list[Any]:
    name = update.digest(real, strided, THREADS)
    if name not in _compiled:
        with rules.short_errors(update.rule, update.penalty):
            found = [cuda.jit(kernel) for kernel in write_kernels(update, real, strided)]
            if not SIMULATED:  # now, so that a faulty rule fails before anything has been stepped
                for kernel, signature in zip(found, signatures(update, real), strict=False):
                    kernel.compile(signature)
        _compiled[name] = found
    return _compiled[name]


def prepare(update: Update, members: Sequence[Sequence[Array]], jit: bool) -> kernels.Launch:
    if not jit:
        raise DeviceError(
            "a rule runs as plain Python only on the CPU: debug it with a model there"
        )
    _require_gpu()
    work = blocks.cut(members, BLOCK_SIZE)
    if not work.entries:
        return lambda coefficients: None
    count, tensors = len(work.table), len(work.bounds) - 1
    found = _compile(update, work.real, work.strided)
    sweep, *reduction = map(_on_grid, found, [count, count, tensors])
    table, bounds = cuda.to_device(work.table), cuda.to_device(work.bounds)
    block_peaks, peaks = (cuda.to_device(np.zeros(n, work.real)) for n in (count, tensors))

    def launch(coefficients: Sequence[float]) -> None:
        c = tuple(map(work.real, coefficients))
        if reduction:
            scan, merge = reduction
            scan(table, c, block_peaks)
            merge(bounds, block_peaks, peaks)
        sweep(table, c, peaks)

    return launch


def write_zeroing(real: type, strided: bool) -> Scalar:
    """Return the kernel that sets every entry of a block to 0, uncompiled."""
    pointer, zero = _pointer(real), real(0)

    def clear(table: Array) -> None:
        block = table[cuda.blockIdx.x]
        array = pointer(block[ADDRESSES])
        for i in range(block[START] + cuda.threadIdx.x, block[STOP], cuda.blockDim.x):
            j = i
            if strided:  # as in `fusion.FIND_IN_VIEW`
                rest, j = i, 0
                for axis in range(ADDRESSES + 2, len(block), 3):
                    j += rest % block[axis] * block[axis + 1]
                    rest //= block[axis]
            array[j] = zero

    return clear


@functools.cache
def _compile_zeroing(real: type, strided: bool) -> Any:
    return cuda.jit(write_zeroing(real, strided))


def prepare_zeroing(arrays: Sequence[Array]) -> Callable[[], None]:
    _require_gpu()
    work = blocks.cut([(array, array) for array in arrays], BLOCK_SIZE)  # it expects pairs
    if not work.entries:
        return lambda: None
    clear = _on_grid(_compile_zeroing(work.real, work.strided), len(work.table))
    table = cuda.to_device(work.table)

    def launch(keep_alive: object = work) -> None:
        clear(table)

    return launch


def _on_grid(kernel: Any, block_count: int) -> Any:
    with warnings.catch_warnings():  # Numba warns that a small model cannot fill a GPU
        warnings.filterwarnings("ignore", ".*Grid size")
        return kernel[block_count, THREADS]


def zeros_like(array: Array) -> Array:
    _require_gpu()
    _, shape, _, dtype = layout_of(array)
    return cuda.to_device(np.zeros(shape, dtype))


def _require_gpu() -> None:
    if not cuda.is_available():
        cause = " ".join(str(cuda.cuda_error() or "no device or no NVVM library").split())
        raise DeviceError(
            f"numba-cuda cannot use a GPU ({cause}). Check that `nvidia-smi` works. {INSTALL_CUDA}"
        )


def describe() -> dict[str, str]:
    cupy = require_cupy()
    _require_gpu()
    if SIMULATED:
        return {"GPU": "simulated on the CPU, because NUMBA_ENABLE_CUDASIM is set"}
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    return {"numba-cuda": NUMBA_CUDA_VERSION, "CuPy": cupy.__version__, "GPU": name}
