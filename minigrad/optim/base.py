"""`BaseOptimizer`: hyperparameters and state, which every optimizer has and can save."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from minigrad import devices
from minigrad.interrupts import uninterrupted
from minigrad.observers import announces
from minigrad.optim.hyperparameters import Configurable
from minigrad.optim.parameter_map import ParameterMap, brief
from minigrad.optim.slots import Params, Slot
from minigrad.optim.state import StateView, check_slot
from minigrad.param import newly_found
from minigrad.saving import Saveable


class BaseOptimizer(Configurable, ParameterMap, Saveable):
    """The base class of `Optimizer`, which applies a rule, and of `ConjugateGradient`."""

    @announces("set")
    def __setattr__(self, name: str, value: Any) -> None:
        """Set a hyperparameter. Raise if it cannot be used together with the others."""
        self._require_unspent()
        if name.startswith("_") or name not in vars(self):  # private, or set for the first time
            super().__setattr__(name, value)
            return
        trial = self._with({name: getattr(type(self), name)._check(value)})
        if trial._state_names() == self._state_names():
            super().__setattr__(name, value)
        else:
            self._change_rule(name, value)

    @uninterrupted
    def _change_rule(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._state_changed()

    def _with(self, settings: dict[str, Any]) -> BaseOptimizer:
        """Return a shallow copy that has these hyperparameters, and check that they fit."""
        trial = object.__new__(type(self))
        vars(trial).update(vars(self) | settings)
        trial._check_combination()
        return trial

    def _state_changed(self) -> None:
        """Called when a new hyperparameter selects a rule that has other buffers."""
        self._launches.clear()

    def _own_rates(self) -> dict[str, float]:
        return {key: slot.lr for key, slot in self._slots.items() if slot.lr is not None}

    # State

    def _state_names(self) -> tuple[str, ...]:
        return ()

    def _buffers(self, slot: Slot) -> dict[str, Any]:
        """Return the buffers that the present rule keeps for `slot`."""
        names = self._state_names()
        if slot.buffers.keys() - names:  # an old kernel would still use the buffers that go
            self._launches.clear()
        slot.fit_buffers(names)
        return slot.buffers

    @property
    def state(self) -> Mapping[str, dict[str, Any]]:
        """For each key, its number of steps as "step", and its buffers, which are not copies."""
        return StateView(self)

    @uninterrupted
    def reset(self, key: str | None = None) -> None:
        """Clear the state of the parameter `key`, or of all. Weights and rates do not change."""
        for slot in self._slots.values() if key is None else [self._slot(key)]:
            slot.t, slot.buffers = 0, {}
        self._launches.clear()

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the hyperparameters, the keys' own rates and the state, on the CPU."""
        return {
            "config": self.config,
            "rates": self._own_rates(),
            "shapes": {key: list(slot.shape) for key, slot in self._slots.items()},
            "state": {
                key: {k: v if k == "step" else devices.to_host(v).copy() for k, v in state.items()}
                for key, state in self.state.items()
            },
        }

    @uninterrupted
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load `state`, which came from `state_dict`. If any part does not fit, nothing changes."""
        settings = self._check_state_dict(state)
        if unsaved := [key for key in self if key not in state["state"]]:
            warnings.warn(
                f"the saved state has nothing for the parameters {brief(unsaved)}, which minigrad "
                "0.1.0 did not find in the model. Their state starts from zero.",
                stacklevel=3,
            )
        loaded = {}
        for key, slot in self._slots.items():
            buffers = dict(state["state"].get(key, {"step": 0}))
            loaded[key] = dataclasses.replace(slot, lr=state["rates"].get(key), buffers={})
            loaded[key].fill(int(buffers.pop("step")), buffers)
        vars(self).update(settings)
        self._replace_slots(loaded)

    def _check_state_dict(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """Raise unless `state` can be loaded, and return the hyperparameters in it."""
        name, parts = type(self).__name__, ("config", "rates", "shapes", "state")
        if not (
            isinstance(state, Mapping) and all(isinstance(state.get(p), Mapping) for p in parts)
        ):
            raise ValueError(f"an optimizer's state is a dict of the dicts {', '.join(parts)}")
        if state["config"].get("type") != name:
            raise ValueError(
                f"this state belongs to {state['config'].get('type')}, not to {name}: "
                "build the same optimizer, with the same conversions, before loading"
            )
        settings = self._arguments(state["config"])
        names = self._with(settings)._state_names()  # the saved settings decide which buffers exist
        expected = {
            key: slot
            for key, slot in self._slots.items()
            if key in state["state"] or slot.param not in newly_found
        }
        for found in (state["state"], state["shapes"], {**expected, **state["rates"]}):
            if found.keys() != expected.keys():
                raise ValueError(
                    f"the state has the keys {brief(list(found))}, "
                    f"but this optimizer has {brief(list(self))}"
                )
        for rate in state["rates"].values():
            self._arguments({"lr": rate})
        for key, slot in expected.items():
            check_slot(slot, state["shapes"][key], state["state"][key], names)
        return settings

    def __repr__(self) -> str:
        if self._successor is not None:
            return f"<spent {type(self).__name__}>"
        rates = self._own_rates()
        extra = f", rates={rates}" if rates else ""
        return f"{super().__repr__()[:-1]}, keys={brief(list(self))}{extra})"


def from_config(config: Mapping[str, Any], params: Params) -> Any:
    """Build the optimizer that `config` describes, with fresh state.

    Parameters
    ----------
    config : dict
        The `config` of an optimizer. A hyperparameter that is left out gets its default.
    params : leaf Tensors or Params
        The parameters to train, as for `Optimizer`.

    Examples
    --------
    >>> w = mg.Tensor(1.0, requires_grad=True)
    >>> optim.from_config({"type": "Adam", "lr": 0.01}, [w]).config["betas"]
    [0.9, 0.999]
    """
    kind = BaseOptimizer._class_of(config)
    if isinstance(params, Iterator):  # the constructor may be called more than once
        params = list(params)
    return kind._build(kind._arguments(config), params)
