"""A parameter's state as users see it, in ``opt.state`` and in a state dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from minigrad.layout import layout_of
from minigrad.optim.slots import Slot


class StateView(Mapping[str, dict[str, Any]]):
    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer

    def __getitem__(self, key: str) -> dict[str, Any]:
        slot = self.optimizer._slot(key)
        return _SlotState(step=slot.t, **self.optimizer._buffers(slot))

    def __iter__(self) -> Iterator[str]:
        return iter(self.optimizer)

    def __len__(self) -> int:
        return len(self.optimizer)

    def __repr__(self) -> str:
        return repr(dict(self))


class _SlotState(dict[str, Any]):
    """This dict is made anew each time it is read. It refuses assignments, which would be lost."""

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self or value is not self[name]:  # `state[name] *= 2` works in place
            raise TypeError(
                f"opt.state[key][{name!r}] cannot be assigned. Write into a buffer, as in "
                "`opt.state[key][name][...] = values`, or use reset() or load_state_dict()."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def check_slot(slot: Slot, shape: Any, state: Any, names: tuple[str, ...]) -> None:
    """Raise unless a saved `shape` and `state` fit `slot`, whose buffers have these names."""
    if not isinstance(state, Mapping) or state.keys() != {"step", *names}:
        raise ValueError(f"the state of {slot.key!r} must hold exactly {['step', *names]}")
    if type(state["step"]) is not int or state["step"] < 0:
        raise ValueError(f"the state of {slot.key!r} has the step count {state['step']!r}")
    for name in names:
        if not hasattr(state[name], "dtype") or layout_of(state[name]).dtype.kind != "f":
            raise ValueError(f"{name} of {slot.key!r} must be an array of floats")
    for found in (shape, *(list(state[name].shape) for name in names)):
        if found != list(slot.shape):
            found = tuple(found) if isinstance(found, list) else found
            raise ValueError(
                f"the state of {slot.key!r} has shape {found}, but the parameter has {slot.shape}"
            )
