"""`ParameterMap`: an optimizer seen as a mapping from keys to the parameters that it holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from minigrad import kernels
from minigrad.autograd.tensor import Tensor
from minigrad.observers import announces
from minigrad.optim import slots
from minigrad.optim.slots import Entry, Params, Slot
from minigrad.param import Param, uninterrupted


class ParameterMap(Mapping[str, Any]):
    """Holds a `Slot` for each parameter, under its key."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # not a Mapping's comparison of contents

    _held: dict[str, Slot]
    #: Kernels that are ready to run. They hold addresses, so any change of arrays clears this.
    _launches: dict[Any, Any]
    _successor: Any = None  # the optimizer that this one was converted into

    def __init__(self, params: Params) -> None:
        self._replace_slots(slots.collect(params))

    @property
    def _slots(self) -> dict[str, Slot]:
        self._require_unspent()
        return self._held

    def _require_unspent(self) -> None:
        if self._successor is not None:
            raise RuntimeError(
                f"this {type(self).__name__} was converted into another optimizer and is spent. "
                "Use the one that the conversion returned, as in `opt = opt.with_momentum(0.9)`."
            )

    def _slot(self, key: str) -> Slot:
        if key not in self._slots:
            raise KeyError(f"no parameter has the key {key!r}; the keys are {brief(list(self))}")
        return self._slots[key]

    def __getitem__(self, key: str) -> Any:
        return self._slot(key).entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    @uninterrupted
    def __delitem__(self, key: str) -> None:
        del self._slots[self._slot(key).key]
        self._launches.clear()

    def __setitem__(self, key: str, value: Any) -> None:
        """Register a leaf or a Param, or else copy values in. State survives if the shape does."""
        old = self._slots.get(key)
        if isinstance(value, Param) or (isinstance(value, Tensor) and value.is_leaf):
            self._register(key, value)
            return
        values = Tensor(value, requires_grad=True, dtype=old and old.kind.dtype)
        if old is None:
            self._register(key, values)
        elif values.shape == old.shape:
            old.is_active()  # raises if the parameter has moved to another device
            old.param.data = values.data
        else:
            self._register(key, Tensor(values.to(old.kind.device), requires_grad=old.is_active()))

    @uninterrupted
    def _register(self, key: str, entry: Entry) -> None:
        new, old = Slot(key, entry), self._slots.get(key)
        place = new.place()
        for other in self._slots.values():
            if other is not old and other.place() == place:
                raise ValueError(f"{key!r} would be stepped twice: it is held as {other.key!r}")
        if old is not None:
            new.lr = old.lr
            if old.shape == new.shape:
                new.fill(old.t, old.buffers)
        self._slots[key] = new
        _hold([new])
        self._launches.clear()

    @announces("zero_grad")
    def zero_grad(self) -> None:
        """Set every gradient to zero, in place."""
        on_gpu: dict[slots.Kind, list[Param]] = {}
        for slot in self._slots.values():
            if slot.kind.device == "cpu":
                slot.grad.fill(0)
            else:
                on_gpu.setdefault(slot.kind, []).append(slot.param)
        for kind, params in on_gpu.items():  # a launch for each array would take much longer
            if kind not in self._launches:
                self._launches[kind] = kernels.prepare_zeroing([param.grad for param in params])
            self._launches[kind]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_launches": {}}  # a copy must not step the original's memory

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._replace_slots(self._held)

    def _replace_slots(self, new: dict[str, Slot]) -> None:
        vars(self).update(_held=new, _launches={})
        _hold(new.values())


#: The slots that hold each Param. A slot lives only as long as its optimizer keeps it.
_holders: WeakKeyDictionary[Param, WeakSet[Slot]] = WeakKeyDictionary()


@announces("hold")
def _hold(new: Iterable[Slot]) -> None:
    for slot in new:
        _holders.setdefault(slot.param, WeakSet()).add(slot)


def is_held(param: Param) -> bool:
    """Tell whether any optimizer holds `param`."""
    return bool(_holders.get(param))


def active_params(optimizer: ParameterMap) -> dict[str, Param]:
    """Return an optimizer's parameters by key, without those that are frozen."""
    return {key: slot.param for key, slot in optimizer._slots.items() if slot.is_active()}


def brief(keys: list[str]) -> str:
    """List keys for a message, and leave out all but the first 20."""
    return repr(keys) if len(keys) <= 20 else f"{repr(keys[:20])[:-1]}, ... {len(keys)} in all]"
