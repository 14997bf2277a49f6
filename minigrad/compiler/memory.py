"""Give each buffer of a program its place. Temporaries that never live together share one."""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any

import numpy as np

from minigrad.compiler.loop import Place
from minigrad.compiler.program import Buffer, Value, values_in, view_of

_CACHE_LINE = 64


class Memory:
    def __init__(self, steps: list[Any], returned: Any, homes: dict[Buffer, Place]) -> None:
        self._homes = homes
        self._blocks: dict[Buffer, np.ndarray] = {}
        self._pins: list[object] = []
        uses = [{x.buffer: None for x in (*step.reads(), *step.writes())} for step in steps]
        last_use = {buffer: time for time, used in enumerate(uses) for buffer in used}
        last_use |= {value.buffer: len(steps) for value in values_in(returned)}
        free: dict[int, list[np.ndarray]] = defaultdict(list)  # by their size in bytes
        for time, used in enumerate(uses):
            temporaries = [b for b in used if b.role == "temporary" and b not in homes]
            for buffer in temporaries:
                if buffer not in self._blocks:
                    spare = free[_bytes_for(buffer)]  # the newest is the likeliest to be in cache
                    self._blocks[buffer] = spare.pop() if spare else _allocate(buffer)
            for buffer in temporaries:
                if last_use[buffer] == time:
                    free[_bytes_for(buffer)].append(self._blocks[buffer])

    def _block(self, buffer: Buffer) -> np.ndarray:
        """Return an array that starts where `buffer` does."""
        if buffer not in self._blocks:
            if home := self._homes.get(buffer):
                start = Value(home.buffer, home.offset, (), (), home.dtype)
                self._blocks[buffer] = self.array(start)
            elif buffer.role == "outside":
                self._blocks[buffer] = buffer.array
                self._pins.append(weakref.ref(buffer.array))  # now NumPy refuses to resize it
            else:
                self._blocks[buffer] = _allocate(buffer)
        return self._blocks[buffer]

    def array(self, value: Value) -> np.ndarray:
        return view_of(self._block(value.buffer), value)

    def address(self, place: Place) -> int:
        return self._block(place.buffer).ctypes.data + place.offset * place.dtype.itemsize


def _bytes_for(buffer: Buffer) -> int:
    return -(-buffer.size * buffer.itemsize // _CACHE_LINE) * _CACHE_LINE


def _allocate(buffer: Buffer) -> np.ndarray:
    """Start on a cache line, so that no vector has to be fetched from two."""
    block = np.zeros(_bytes_for(buffer) + _CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % _CACHE_LINE :]
