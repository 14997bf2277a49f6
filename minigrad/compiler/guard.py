"""Stage 8: notice when a program no longer stands for its function.

A recording freezes every Python value that the function read: a global, a layer's attribute, the
result of ``if self.training``. The `Guard` follows the names in the student's code to all such
values that it can find, and tests before each call that they are still the same.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import random
import types
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad import nn
from minigrad.autograd.leaves import existing_param
from minigrad.autograd.op import Op, array_of
from minigrad.autograd.tensor import Tensor
from minigrad.compiler import bytecode
from minigrad.compiler.errors import Line, is_library
from minigrad.compiler.program import Program, owner_of
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.parameter_map import ParameterMap, membership
from minigrad.optim.scheduler_base import LRScheduler
from minigrad.param import Param, rearranged_at

#: Comparing more than this at each call would take too long. The periodic recording sees the rest.
MOST_ITEMS, MOST_BYTES = 1000, 2**16

_PLAIN = (int, float, str, bytes, np.number, np.bool_)
_MISSING = object()
#: The library's methods that hand a rate to the student's code, and how to watch what they give.
_RATE_READERS = {
    "get_lr": "repr([*map({0}.get_lr, (None, *{0}))])",
    "get_last_lr": "repr({}.get_last_lr())",
}


class Watch(NamedTuple):
    """Expects `expression`, with `owner` in the place of its ``{}``, to give `value`."""

    label: str
    expression: str
    owner: Any
    value: Any
    #: The name by which the student's code reaches this, or None if the library reads it.
    name: str | None

    def test(self, owner: str, value: str) -> str:
        found = self.expression.format(owner)
        if not isinstance(self.value, _PLAIN):
            return f"{found} is {value}"
        return f"((x := {found}) is {value} or type(x) is type({value}) and x == {value})"


class Guard:
    def __init__(
        self,
        roots: dict[str, Any],
        used: list[Any],
        program: Program,
        only_in_place: Container[int],
    ) -> None:
        self.watches: list[Watch] = []
        self.labels: dict[int, str] = {}  # what the student calls each object, by its id
        self._reached: list[Any] = []  # held, so that the ids stay theirs
        self._loads: Counter[str] = Counter()  # how often the student's code reads each name
        self._read: set[str] = set()
        self._asked_for: set[str] = set()  # the strings that may go to getattr or hasattr
        self._lines: dict[str, Line] = {}
        self._of_parameters: set[int] = set()  # the watches that `rearranged_at` speaks for
        self._codes: set[types.CodeType] = set()
        self._owners: list[tuple[Any, str, set[str]]] = []  # with the attributes already followed
        self._arrays: list[tuple[np.ndarray, str, str | None]] = []
        self._generators: list[tuple[Any, str | None]] = []
        self._rate_givers: list[tuple[Any, str]] = []
        self._iterators: list[str | None] = []

        self._follow([(x, label, None) for label, x in roots.items()])
        self._follow([(x, _label_for(x), None) for x in used])
        for (x, label), name in itertools.product(self._rate_givers, _RATE_READERS):
            if name in self._loads and hasattr(x, name):
                self._watch(f"{label}.{name}()", _RATE_READERS[name], x, None)
        written = {id(buffer.array) for buffer in program.written()}
        read_in_place = {id(value.buffer.array) for value in program.outside}
        for array, label, name in self._arrays:  # the program has only what was computed from these
            # An array that is named twice may be read in place and also used in plain NumPy.
            is_in_place = id(owner_of(array)) in read_in_place and (
                self._loads[name or ""] < 2 or id(array) in only_in_place
            )
            if (
                not is_in_place
                and id(owner_of(array)) not in written
                and array.nbytes <= MOST_BYTES
            ):
                self.watches.append(Watch(label, "{}.tobytes()", array, array.tobytes(), name))
        self.watches = [w for w in self.watches if not self._is_length_of_a_log(w)]
        self._others_hold = _compiled([w for w in self.watches if id(w) not in self._of_parameters])
        self._rearranged = rearranged_at()

    def holds(self) -> bool:
        """Tell whether all is as it was at the end of the recording."""
        if self._rearranged != rearranged_at():  # some parameter, somewhere, was frozen or moved
            if not self._all_hold():
                return False
            self._rearranged = rearranged_at()
        return self._others_hold()

    @functools.cached_property
    def _all_hold(self) -> Callable[[], bool]:
        return _compiled(self.watches)

    def changes(self) -> list[Watch]:
        return [] if self.holds() else [w for w in self.watches if not _compiled([w])()]

    def line_of(self, name: str | None) -> Line | None:
        """Return a line of the student's code that reads `name`."""
        return self._lines.get(name or "")

    def is_read_elsewhere(self, name: str | None) -> bool:
        """Tell whether the code reads `name` other than in ``name += 1`` or ``name.append(x)``."""
        return name is None or name in self._read

    def _is_length_of_a_log(self, watch: Watch) -> bool:
        """A list that the code only appends to cannot change what it computes."""
        is_log = watch.name in self._loads and not self.is_read_elsewhere(watch.name)
        return is_log and watch.expression == "len({})"

    def line_reading_a_rate(self) -> Line | None:
        owners = [x for x, _ in self._rate_givers]
        watches = (w for w in self.watches if any(w.owner is x for x in owners))
        names = [*(w.name for w in watches if isinstance(w.value, _PLAIN)), *_RATE_READERS]
        return next(filter(None, map(self.line_of, names)), None)

    def advanced_iterator(self) -> Line | None:
        return self.line_of("next") if self._iterators else None

    def hidden_state(self) -> dict[str | None, Any]:
        """Copy what plain NumPy code could change without the recorder seeing it, by name."""
        arrays = {n: a.tobytes() for a, _, n in self._arrays if a.nbytes <= 256 * MOST_BYTES}
        return arrays | {name: repr(_state_of(rng)) for rng, name in self._generators}

    # Finding what to watch

    def _follow(self, start: list[tuple[Any, str, str | None]]) -> None:
        """Visit all that can be reached, nearest first, so that each gets its shortest label."""
        pending = deque(start)
        while pending:
            while pending:
                x, label, name = pending.popleft()
                if id(x) not in self.labels and x is not None and not isinstance(x, _PLAIN):
                    self.labels[id(x)] = label
                    self._reached.append(x)
                    pending += self._inside(x, label, name)
            for owner, label, done in self._owners:  # code that was found later may name more
                reads_all = {"vars", "__dict__"} & self._loads.keys() and _is_record(owner)
                names = [*self._loads, *self._asked_for, *(vars(owner) if reads_all else ())]
                for name in [name for name in dict.fromkeys(names) if name not in done]:
                    done.add(name)
                    pending += self._attribute(owner, label, name, name)

    def _inside(self, x: Any, label: str, name: str | None) -> Iterator[Any]:
        """Add the watches for one object, and yield the objects that it leads to."""
        if isinstance(x, types.FunctionType):
            yield from self._function(x, label)
        elif isinstance(x, types.MethodType):
            yield from [(x.__self__, "self", name), (x.__func__, label, name)]
        elif isinstance(x, functools.partial):
            yield from [(part, label, name) for part in (x.func, x.args, x.keywords)]
        elif isinstance(x, Op):
            yield from [(function, label, name) for function in (x.forward, *x.vjps)]
        elif isinstance(x, Tensor | Param):
            self._tensor(x, label)
        elif isinstance(x, np.ndarray):
            self._arrays.append((x, label, name))
        elif isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
            self._generators.append((x, name))
        elif isinstance(x, list | tuple | deque | dict | set):
            yield from self._container(x, label, name)
        elif (
            hasattr(type(x), "iloc") and not isinstance(x, type) and 8 * x.size <= MOST_BYTES
        ):  # a table of pandas
            self._watch(label, "{}.to_numpy().tobytes()", x, name)
        elif isinstance(x, Iterator):
            self._iterators.append(name)
        elif not isinstance(x, types.ModuleType) or _is_students(x):
            self._owners.append((x, label, set()))
            yield from self._object(x, label, name)

    def _function(self, function: Any, label: str) -> Iterator[Any]:
        yield getattr(function, "__wrapped__", None), label, None
        code = function.__code__
        if is_library(code.co_filename) and label != "":
            return
        is_new = code not in self._codes
        self._codes.add(code)
        self._owners.append((function, label, set()))
        for instruction, line, is_update in bytecode.loads_in(code):
            name = instruction.argval
            self._loads[name] += is_new
            self._read |= set() if is_update else {name}
            if name in ("getattr", "hasattr"):
                self._asked_for |= bytecode.words_in(code)
            self._lines.setdefault(name, line)
            if "GLOBAL" in instruction.opname and name in function.__globals__:
                yield self._watch(name, f"{{}}[{name!r}]", function.__globals__, name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield self._watch(name, "{}.cell_contents", cell, name)
        yield (function.__defaults__, function.__kwdefaults__), label, None

    def _tensor(self, x: Tensor | Param, label: str) -> None:
        if isinstance(x, Tensor):
            start = len(self.watches)
            self._watch(f"{label}.requires_grad", "{}.requires_grad", x, None)
            self._watch(f"{label}.device", "array_of({})", x, None)
            if existing_param(x) is not None:
                self._of_parameters.update(map(id, self.watches[start:]))
        data, pair = (array_of(x), existing_param(x)) if isinstance(x, Tensor) else (x.data, x)
        self.labels.setdefault(id(data), label)
        if pair is not None:
            self.labels.setdefault(id(pair.grad), f"{label}.grad")

    def _container(self, x: Any, label: str, name: str | None) -> Iterator[Any]:
        if isinstance(x, set) and len(x) <= MOST_ITEMS:
            self._watch(label, "hash(frozenset({}))", x, name)
        elif not isinstance(x, tuple):
            self._watch(f"len({label})", "len({})", x, name)
        if len(x) <= MOST_ITEMS and not isinstance(x, set):
            for i, key in enumerate(x if isinstance(x, dict) else range(len(x))):
                if isinstance(x, tuple):
                    yield x[i], f"{label}[{i}]", name
                elif type(key) in (int, str) and not set("{}") & set(str(key)):
                    yield self._watch(f"{label}[{key!r}]", f"{{}}[{key!r}]", x, name)
                else:
                    yield self._watch(f"{label}[{i}]", f"[*{{}}.values()][{i}]", x, name)

    def _object(self, x: Any, label: str, name: str | None) -> Iterator[Any]:
        """Follow what the library reads of an object. `_follow` adds what the student reads."""
        if isinstance(x, ParameterMap):
            self._watch(f"the parameters of {label}", "membership({})", x, None)
        if isinstance(x, Optimizer | LRScheduler):
            self._rate_givers.append((x, label))
        names = ["__call__", "__getitem__", "__iter__", "__wrapped__"]
        if isinstance(x, nn.Module):
            layers = [c for c in type(x).__mro__ if issubclass(c, nn.Module) and c is not nn.Module]
            is_ours = not all(map(_is_students, layers))
            self._watch(f"{label}.forward", "'forward' in {}", vars(x), None)
            names += ["forward", "training", "_forward_hooks"]
            names += [
                n for n, v in vars(x).items() if _is_part(v) or (is_ours and _is_setting(n, v))
            ]
        for each in dict.fromkeys(names):
            yield from self._attribute(x, label, each, None)
        if type(x).__name__ == "HookHandle":
            yield x.hook, label, name

    def _attribute(self, owner: Any, label: str, attribute: str, name: str | None) -> Iterator[Any]:
        found = inspect.getattr_static(owner, attribute, _MISSING)
        label = f"{label}.{attribute}".lstrip(".")
        is_own = attribute in getattr(owner, "__dict__", ()) and not isinstance(owner, type)
        if found is _MISSING:
            if attribute in self._asked_for:
                self._watch(label, f"hasattr({{}}, {attribute!r})", owner, attribute)
            return
        if is_own or isinstance(found, types.MemberDescriptorType) or not hasattr(found, "__get__"):
            is_plain = attribute.isidentifier() and attribute.isascii()
            expression = f"{{}}.{attribute}" if is_plain else f"getattr({{}}, {attribute!r})"
            yield self._watch(label, expression, owner, name)
        else:  # a method or a property, in this class or in one that super() leads to
            for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
                member = vars(kind).get(attribute)
                if member is not None and _is_students(kind):
                    self._watch(label, f"{{}}[{attribute!r}]", vars(kind), name)
                yield getattr(member, "fget", getattr(member, "__func__", member)), label, name

    def _watch(self, label: str, expression: str, owner: Any, name: str | None) -> Any:
        try:
            value = eval(_code_of(expression), _SCOPE, {"owner": owner})
        except (AttributeError, ValueError):  # a slot or a variable that has no value yet
            return None, label, name
        self.watches.append(Watch(label, expression, owner, value, name))
        return value, label, name


_SCOPE = {"array_of": inspect.unwrap(array_of), "membership": membership}


@functools.lru_cache(maxsize=4096)
def _code_of(expression: str) -> types.CodeType:
    return compile(expression.format("owner"), "<guard>", "eval")


def _compiled(watches: list[Watch]) -> Callable[[], bool]:
    """Write all the tests as one Python function, which is much faster than a loop over them."""
    scope, tests = dict(_SCOPE), ["True"]
    for i, watch in enumerate({(id(w.owner), w.expression): w for w in watches}.values()):
        scope |= {f"owner{i}": watch.owner, f"value{i}": watch.value}
        tests.append(watch.test(f"owner{i}", f"value{i}"))
    errors = "(AttributeError, LookupError, ValueError)"  # it has been deleted
    exec(f"def holds():\n try: return {' and '.join(tests)}\n except {errors}: return False", scope)
    return scope["holds"]  # type: ignore[return-value]


def _is_students(x: type | types.ModuleType) -> bool:
    module = inspect.getmodule(x)
    if module is None or module.__name__ == "__main__":
        return True
    return not is_library(getattr(module, "__file__", None) or "<frozen>")


def _is_record(x: Any) -> bool:
    return hasattr(x, "__dict__") and not callable(x) and not isinstance(x, types.ModuleType)


def _is_part(x: Any) -> bool:
    return isinstance(x, nn.Module | Tensor)


def _is_setting(name: str, x: Any) -> bool:
    """A list that the student adds to one of our layers, such as a log of losses, is no setting."""
    return name.startswith("_") or not isinstance(x, list | dict | set | deque)


def _label_for(x: Any) -> str:
    return (isinstance(x, Tensor) and x.name) or type(x).__name__.lower()


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return [np.asarray(part).tolist() for part in generator.get_state()]
    return generator.getstate()
