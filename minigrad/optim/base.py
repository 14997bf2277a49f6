"""`BaseOptimizer`: hyperparameters and state, which every optimizer has and can save."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from minigrad import devices
from minigrad.optim.hyperparameters import Configurable
from minigrad.optim.parameter_map import ParameterMap, brief
from minigrad.optim.slots import Params, Slot
from minigrad.optim.state import StateView, check_slot
from minigrad.param import uninterrupted
from minigrad.saving import Saveable


class BaseOptimizer(Configurable, ParameterMap, Saveable):
    """The base of `Optimizer`, which steps by a rule, and of `ConjugateGradient`."""

    def __setattr__(self, name: str, value: Any) -> None:
        """Set a hyperparameter, unless it clashes with the others."""
        self._require_unspent()
        if name.startswith("_") or name not in vars(self):  # the constructor is at work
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
        """Try out hyperparameters on a shallow copy."""
        trial = object.__new__(type(self))
        vars(trial).update(vars(self) | settings)
        trial._check_combination()
        return trial

    def _check_combination(self) -> None:
        """Raise if hyperparameters that are each valid do not go together."""

    def _state_changed(self) -> None:
        """React to a change of rule that adds or drops buffers."""
        self._launches.clear()

    def _own_rates(self) -> dict[str, float]:
        return {key: slot.lr for key, slot in self._slots.items() if slot.lr is not None}

    # State

    def _state_names(self) -> tuple[str, ...]:
        return ()

    def _buffers(self, slot: Slot) -> dict[str, Any]:
        """Return the buffers that the present rule keeps for `slot`."""
        names = self._state_names()
        if slot.buffers.keys() - names:  # an earlier rule's kernel would go on using those dropped
            self._launches.clear()
        slot.fit_buffers(names)
        return slot.buffers

    @property
    def state(self) -> Mapping[str, dict[str, Any]]:
        """For each key, the count of steps as "step", and the live buffers by name."""
        return StateView(self)

    @uninterrupted
    def reset(self, key: str | None = None) -> None:
        """Forget the state of one parameter, or of all. Weights and rates stay."""
        for slot in self._slots.values() if key is None else [self._slot(key)]:
            slot.t, slot.buffers = 0, {}
        self._launches.clear()

    def state_dict(self) -> dict[str, Any]:
        """Return a copy, on the host, of the hyperparameters, per-key rates and state."""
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
        """Take over all that `state_dict` returned. If anything does not fit, nothing changes."""
        settings = self._check_state_dict(state)
        loaded = {}
        for key, slot in self._slots.items():
            buffers = dict(state["state"][key])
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
        for found in (state["state"], state["shapes"], {**self._slots, **state["rates"]}):
            if found.keys() != self._slots.keys():
                raise ValueError(
                    f"the state has the keys {brief(list(found))}, "
                    f"but this optimizer has {brief(list(self))}"
                )
        for rate in state["rates"].values():
            self._arguments({"lr": rate})
        for key, slot in self._slots.items():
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

    Examples
    --------
    >>> w = mg.Tensor(1.0, requires_grad=True)
    >>> optim.from_config({"type": "Adam", "lr": 0.01}, [w]).config["betas"]
    [0.9, 0.999]
    """
    kind = BaseOptimizer._class_of(config)
    return kind(params, **kind._arguments(config))
