"""`Waiting`: the steps that have been put off, and how they are computed when a value is needed.

A step must give the result that it would have given at once, whatever Python does afterwards. So
its inputs are copied when it is taken. Weights are too large for that. They are read in place, and
the library computes the waiting steps before it lets anyone change them: see `writes.readers`.
"""

from __future__ import annotations

import threading
from operator import call
from typing import Any
from weakref import ref

import numpy as np

from minigrad.autograd.machinery import marks
from minigrad.autograd.mode import mode
from minigrad.autograd.op import Op
from minigrad.autograd.tensor import Tensor
from minigrad.compiler.origins import Origin, Weights
from minigrad.compiler.paths import Step, can_wait, setting
from minigrad.compiler.pending import Pending, Unlinked
from minigrad.compiler.plans import Plan
from minigrad.param import rearranged_at
from minigrad.support.writes import readers, tick

#: A longer path is computed before it goes on, and one tree gets no more programs than this.
MOST_STEPS, MOST_PROGRAMS = 5000, 200

#: `source()` shows no more than this many runs of a call.
MOST_RUNS = 100

#: One run of a plan: the objects that were copied in, and the tensors that came out.
Run = tuple[Plan, dict[Origin, Any], dict[Origin, Any]]

_CHANGED = "an input that has been written to since it was copied"


class Waiting:
    """Keeps the tree of paths, and the place in it that the function has reached."""

    def __init__(self) -> None:
        self.here = self.root = Step()
        self.weights = Weights()
        self.programs = self.recordings = 0  # how many of each have been made
        self.runs: list[Run] = []
        self.lock = threading.RLock()  # another thread may ask a pending tensor for its values
        self._unlinked: Run | None = None  # the last run, until its results have their graphs
        self._times: dict[Origin, int] = {}  # when each of those was computed
        self._room = 0  # how many more steps the present path may have
        self._stores: dict[Tensor, tuple[np.ndarray, Tensor]] = {}

    def _begin_path(self) -> None:
        if self.here is not self.root:
            self.compute()
        if self._unlinked:
            self.link()
        self._inputs: dict[Origin, Any] = {}  # the Tensors, arrays and numbers that were copied
        self._copied: dict[int, Origin] = {}  # their origins, by their `id`
        self._made: list[Any] = []  # the pending tensors
        self._refs: list[ref[Pending]] = []  # to the same, once the path has ended
        self._wanted: dict[Origin, Any] = {}  # those that were still in use then
        self._origins = self.weights.in_place()  # of the weights and the pending tensors, by `id`
        readers.add(self)
        self._room = MOST_STEPS

    # Putting off

    def put_off(self, function: Any, args: Any, static: Any = None, names: Any = ()) -> Any:
        """Go one step down the tree, and return the step's pending result or results.

        Return None if the step must be done at once. The last of `args` are passed by `names`.
        """
        with self.lock:
            if not self._room:
                self._begin_path()
            # A step's key holds all that its NumPy calls depend on, apart from the values.
            how = function, mode.recording, repr(static) if static else names
            origins = tuple(map(self._origins.get, map(id, args)))
            step = self.here.next.get((how, origins)) or self._find(how, args, static, names)
            if step is None:
                return None
            self.here, self._room = step, self._room - 1
            for origin in step.results:
                x = object.__new__(Pending)
                x.waiting, x.origin, x._param, x.name = self, origin, None, None
                x._marks, x._requires_grad = origin.flags
                self._made.append(x)
                self._origins[id(x)] = origin
            return self._made[len(self._made) - len(step.results) :] if step.has_several else x

    def _find(self, how: Any, args: Any, static: Any, names: Any) -> Step | None:
        """Find or record a step whose arguments do not all have origins yet, and copy those."""
        parts, new, known = [], {}, self._origins.get  # type: ignore[var-annotated]
        for x in args:
            parts.append(known(id(x)) or self._describe(x, new, how[0]))
        if _CHANGED in parts:
            self._begin_path()
            return self._find(how, args, static, names)
        key = how, tuple(parts)
        if step := self.here.next.get(key) or self._learn(key, args, new, static, names):
            for origin, x in zip(step.inputs, new.values()):  # noqa: B905 (`strict` takes time)
                origin.inbox[...] = x._data if origin.flags else x
                self._inputs[origin] = x
            if step.check_inputs:
                step.check_inputs()
            self._copied.update(zip(new, step.inputs))  # noqa: B905
        return step

    def _describe(self, x: Any, new: dict[int, Any], function: Any) -> Any:
        """Return an argument's part of the key. If it must be copied, put it into `new`."""
        kind = type(x)
        if id(x) in new:
            return list(new).index(id(x))
        if kind is np.ndarray or isinstance(x, Tensor):
            array = x if kind is np.ndarray else x._data
            if origin := self._copied.get(id(x)):
                return origin if origin.holds(array) else _CHANGED
            part: Any = array.shape, array.dtype
            if kind is not np.ndarray:
                if weight := self.weights.take_in(x):
                    return weight
                part += type(array), x._marks.is_leaf, x._requires_grad, x._marks.cut_by
        elif kind is float or (kind is int and type(function) is Op):
            part = float
        elif isinstance(x, np.generic):
            part = (), x.dtype
        else:
            return setting(x)
        new[id(x)] = x
        return part

    def _learn(self, key: Any, args: Any, new: Any, static: Any, names: Any) -> Step | None:
        (function, *_), parts = key
        if key in self.here.next or None in parts or self.programs >= MOST_PROGRAMS:
            return None
        if not can_wait(function, args, new.values()):
            return None
        self.recordings += 1
        step = Step(self.here, new.values())
        xs, count = step.stand_ins(args, parts), len(args) - len(names)
        by_name = dict(zip(names, xs[count:], strict=True), **(static or {}))
        self.here.next[key] = step if step.record(function, xs[:count], by_name) else None
        return self.here.next[key]

    def store(self, buffer: Tensor, values: Pending) -> None:
        """Put off ``buffer.data = values``. Until then, the buffer is pending too."""
        array = self._stores[buffer][0] if buffer in self._stores else buffer._data
        self._stores[buffer], self._origins[id(buffer)] = (array, values), values.origin
        buffer.__class__, buffer.waiting, buffer.origin = Pending, self, values.origin  # type: ignore[attr-defined]

    # Computing

    def before_change(self, arrays: list[Any]) -> None:
        """Compute now if one of these arrays, which are about to change, may be an input."""
        inputs = (
            x for x in (*self._inputs.values(), *self.weights.leaves) if type(x) is not Pending
        )
        if not {id(getattr(x, "_data", None)) for x in inputs}.isdisjoint(map(id, arrays)):
            self.compute()

    def compute(self) -> Any:
        """Give each pending tensor that is still in use its values, and return that `Run`."""
        with self.lock:
            self._room = 0
            if self.here is self.root:
                return readers.discard(self)
            # Python frees the pending tensors that nobody else holds. The others are wanted.
            self._refs += map(ref, self._made)
            self._made.clear()
            self._wanted = wanted = self._wanted or {
                x.origin: x for x in map(call, self._refs) if type(x) is Pending
            }
            if (plan := self.here.plans.get(tuple(wanted))) is None:
                plan = self.here.plans[tuple(wanted)] = Plan(self.here, wanted)
                self.programs += 1
            try:
                plan.run()
            except Exception:
                self._go_back()
                raise
            if plan.regions:
                marks.note_use([*plan.weights, *self._inputs.values()])
            for origin in plan.regions:  # in the order of the graph, which goes by their times
                x, array = wanted[origin], plan.result(origin, self._inputs)
                x.__class__, x._data, self._times[origin] = Unlinked, array, tick()
            for origin in plan.without_graph:
                x = wanted[origin]
                x.__class__, x._data, x._node = Tensor, plan.results[origin].copy(), None
            for origin in plan.copied_tensors if plan.regions else ():
                x = self._inputs[origin]
                if x._marks.writes and x._marks.writes.loan and not origin.holds(x._data):
                    marks.note_write(x)  # since it was copied, so a region would see other values
            if self._stores:
                self._write_stores()
            run = plan, self._inputs, wanted
            if len(self.runs) < MOST_RUNS:
                self.runs.append(run)
            self._unlinked, self.here = self._unlinked or run, self.root  # `resume` keeps the first
            readers.discard(self)
            return run

    def resume(self, x: Tensor) -> Run | None:
        """Go on with the path that has just given `x`, if all that it read is still the same."""
        if not (type(x) is Unlinked and x.waiting is self and (run := self._unlinked)):
            return None
        plan, inputs, results = run
        origin = next(origin for origin in results if results[origin] is x)
        tensors = [*plan.weights, *map(inputs.__getitem__, plan.copied_tensors)]
        if max(rearranged_at(), *map(marks.last_write, tensors), 0) > self._times[origin]:
            return None
        self.here, self._room, self._wanted, self._origins = plan.last, 1, {}, {id(x): origin}
        return run

    def _write_stores(self) -> None:
        for buffer, (array, values) in self._stores.items():
            if not values._marks.cut_by & marks.BY_COMPILE:
                array[...] = values._data
                marks.note_write(buffer)
            buffer.__class__, buffer._data, buffer._node = Tensor, array, None
        self._stores = {}

    def _go_back(self) -> None:
        """A check has failed. Compute what came before it, and fill what came after it with NaN."""
        path = self.here.path()
        failed = max((i for i, step in enumerate(path) if step.may_fail), default=0)
        for origin in (x for step in path[failed:] for x in step.results if x in self._wanted):
            x, fill = self._wanted[origin], np.nan if origin.dtype.kind == "f" else 0
            x.__class__, x._data, x._node = Tensor, np.full(origin.shape, fill, origin.dtype), None
            x._requires_grad, x._marks = False, marks.CUT_BY[marks.BY_COMPILE]
            del self._wanted[origin]
        self.here = path[failed - 1] if failed else self.root
        self.compute()
        self._write_stores()

    # Graphs

    def link(self) -> None:
        """Give the last run's results their graphs, before its memory is used again."""
        if self._unlinked:
            plan, inputs, results = self._unlinked
            tensors = inputs | results
            for origin, region in plan.regions.items():
                if type(x := results[origin]) is Unlinked:
                    node = region.node(tensors, plan.constants, self._times[origin])
                    x.__class__, x._node = Tensor, node  # type: ignore[misc,assignment]
            self._unlinked = None
