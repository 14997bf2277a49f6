"""`Optimizer`: it applies a rule, written for one weight, to every entry of every parameter."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from minigrad import kernels
from minigrad.autograd.tensor import Tensor
from minigrad.interrupts import uninterrupted
from minigrad.kernels import rules
from minigrad.kernels.fusion import Update
from minigrad.observers import announces, observing
from minigrad.optim.base import BaseOptimizer
from minigrad.optim.errors import NaNLoss
from minigrad.optim.hyperparameters import Flag, Hyperparameter
from minigrad.optim.penalties import OptionalPenalty, Penalty
from minigrad.optim.slots import Params, Slot
from minigrad.optim.undo import BufferChanges, undone_on_error
from minigrad.param import Param, mark_written, rearranged_at

Logger = Callable[[dict[str, float]], object]
Converted = TypeVar("Converted", bound="Optimizer")


class Group(NamedTuple):
    """Parameters that one launch of a kernel updates."""

    slots: list[Slot]
    params: list[Param]
    launch: kernels.Launch


class Plan(NamedTuple):
    """What a step runs. It is valid while `_conditions()` still equals `made_for`."""

    update: Update
    groups: list[Group]
    rule_takes: tuple[str, ...]  # the names of the rule's coefficients
    penalty_takes: tuple[str, ...]
    made_for: tuple[Any, ...]


WHOLE_PLAN = "plan"  # the plan's key in `_launches`, so clearing those also clears the plan

#: With this setting of Numba's, every rule runs as plain Python, as it does with `jit = False`.
_NUMBA_IS_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"


class Optimizer(BaseOptimizer):
    """The base class of optimizers that use only the gradient, including those that you write.

    A subclass defines ``rule(p, g, <state>, *, <coefficients>)`` for a single weight `p` with
    gradient `g`, and returns the new weight and the new state. Each piece of state starts at 0. A
    coefficient is `lr`, `t` (the number of the step, counted from 1), a hyperparameter, or a value
    that the method `coefficients` returns.

    Parameters
    ----------
    params : leaf Tensors or Params
        The parameters to train. A list gives them the keys "0", "1" and so on. To choose the keys,
        pass a dict, or (key, parameter) pairs.
    lr : float
        The learning rate. `set_lr` can give single keys other rates.
    penalty : Penalty, optional
        Its derivative is added to the gradient.
    weight_decay : float
        Adds ``weight_decay * p`` to the gradient.
    mask_updates : bool
        If True, an entry whose gradient is exactly 0 keeps its value and its state.

    Examples
    --------
    >>> class HeavyBall(optim.Optimizer):
    ...     momentum = optim.Hyperparameter(below=1)
    ...
    ...     def __init__(self, params, lr, momentum=0.9, **options):
    ...         super().__init__(params, lr, **options)
    ...         self.momentum = momentum
    ...
    ...     @staticmethod
    ...     def rule(p, g, velocity, *, lr, momentum):
    ...         velocity = momentum * velocity + g
    ...         return p - lr * velocity, velocity
    >>> w = mg.Tensor(1.0, requires_grad=True)
    >>> opt = HeavyBall({"w": w}, lr=0.1)
    >>> opt.backward_step(lambda: w * w)
    1.0
    >>> w.data, opt.state["w"]
    (array(0.8), {'step': 1, 'velocity': array(2.)})
    """

    lr = Hyperparameter()
    penalty = OptionalPenalty()
    weight_decay = Hyperparameter()
    mask_updates = Flag()

    #: The update of one weight. It is a static method, or a property that returns a function.
    rule: Any

    #: If true, weight decay multiplies each weight by 1 - lr·weight_decay, and leaves g unchanged.
    decoupled_weight_decay = False

    _jit = True

    # What a new scheduler needs to know about the rates: see `LRScheduler._first_bases`.
    _rates_are_bases = False  # true until a scheduler steps or a saved state is loaded
    _lost_bases: tuple[tuple[str | None, float, float], ...] = ()  # each is (key, rate, base)

    def __init__(
        self,
        params: Params,
        lr: float,
        *,
        penalty: Penalty | None = None,
        weight_decay: float = 0,
        mask_updates: bool = False,
    ) -> None:
        if not hasattr(type(self), "rule"):
            raise TypeError(f"{type(self).__name__} needs a `rule`; see help(optim.Optimizer)")
        self.lr, self.penalty = lr, penalty
        self.weight_decay, self.mask_updates = weight_decay, mask_updates
        self._rates_are_bases = True
        super().__init__(params)

    @property
    def jit(self) -> bool:
        """Set this to False to run the rule as plain Python, where `print` and debuggers work."""
        return self._jit

    @jit.setter
    def jit(self, value: bool) -> None:
        self._jit = bool(value)

    def coefficients(self, lr: float, t: int) -> dict[str, float]:
        """Return numbers that are the same for every weight, so that they are computed only once.

        The rule receives each as the keyword argument of the same name.

        Parameters
        ----------
        lr : float
            The learning rate of the parameters that are being updated.
        t : int
            The number of this step, counted from 1.
        """
        return {}

    # Stepping

    @announces("step")
    def step(self, *keys: str) -> None:
        """Update all parameters, or only those with the given `keys`. Frozen ones do not change.

        A step is never half done. After Ctrl-C or an error, it was taken completely or not at all.
        """
        plan = self._plan_for(keys) if keys else self._whole_plan()
        ready = []
        for group in plan.groups:  # this may raise, so it is done before any weight changes
            ready.append((group, self._values(plan, group.slots[0])))
        if self._jit and not _NUMBA_IS_OFF:
            _run_to_the_end(ready)  # a compiled rule is quick, and cannot raise an error
        else:
            with undone_on_error([slot for group in plan.groups for slot in group.slots]):
                _run(ready)

    def _whole_plan(self) -> Plan:
        """Return the plan for stepping every parameter. It is kept until something changes."""
        plan = self._launches.get(WHOLE_PLAN)
        if plan is None or plan.made_for != self._conditions():
            plan = self._launches[WHOLE_PLAN] = self._plan_for(())
        return plan

    def _plan_for(self, keys: tuple[str, ...]) -> Plan:
        """Group the parameters by kind, rate and step count. Usually there is only one group."""
        chosen = dict.fromkeys(map(self._slot, keys)) if keys else self._slots.values()
        if not chosen:
            raise ValueError("this optimizer has no parameters: register one as opt[key] = ...")
        self._launches.pop(WHOLE_PLAN, None)  # stepping only some makes the counts differ
        made_for = self._conditions()
        alike: dict[tuple[Any, ...], list[Slot]] = {}
        for slot in chosen:
            if slot.is_active():
                alike.setdefault((slot.lr, slot.t, slot.kind), []).append(slot)
        update = Update(self.rule, self.penalty and self.penalty.derivative, self.mask_updates)
        groups = [
            Group(slots, [slot.param for slot in slots], self._launch(update, slots))
            for slots in alike.values()
        ]
        rule_takes = rules.signature(update.rule).coefficients
        penalty_takes = (
            rules.signature(update.penalty, ("p",)).coefficients if update.penalty else ()
        )
        return Plan(update, groups, rule_takes, penalty_takes, made_for)

    def _conditions(self) -> tuple[Any, ...]:
        derivative = self.penalty and self.penalty.derivative
        return self.rule, derivative, self.mask_updates, self._jit, rearranged_at()

    def _launch(self, update: Update, group: list[Slot]) -> kernels.Launch:
        """Return the kernel for this group, and prepare it if there is none yet."""
        key = (update, self._jit, *group)
        if key not in self._launches:
            if len(self._launches) > 2 * len(self) + 8:  # step(*keys) can keep making new groups
                self._launches.clear()
            arrays = [(s.param.data, s.param.grad, *self._buffers(s).values()) for s in group]
            self._launches[key] = kernels.prepare(update, arrays, self._jit)
        return self._launches[key]

    def _values(self, plan: Plan, slot: Slot) -> list[float]:
        """List the coefficients for the next step of `slot`, in the order that `Update` expects."""
        lr, t = self.lr if slot.lr is None else slot.lr, slot.t + 1
        known = {"lr": lr, "t": t, **self.coefficients(lr, t)}
        values = _look_up(plan.update.rule, plan.rule_takes, self, known)
        if plan.update.penalty:
            values += _look_up(plan.update.penalty, plan.penalty_takes, self.penalty, {})
        if self.decoupled_weight_decay:
            values += 0.0, 1 - lr * self.weight_decay
        else:
            values += self.weight_decay, 1.0
        return values

    def _state_names(self) -> tuple[str, ...]:
        return rules.signature(self.rule).state

    @announces("guarded_step")
    def backward_step(self, loss_fn: Callable[[], Tensor], logger: Logger | None = None) -> float:
        """Zero the gradients, compute the loss, backpropagate and step. Return that loss.

        A NaN loss raises `NaNLoss`. After any error, the parameters, the optimizer's state and the
        model's buffers are as they were before the call.

        Parameters
        ----------
        loss_fn : function
            It takes no arguments, and returns the loss as a Tensor.
        logger : function, optional
            It is called with ``{"loss": ..., "lr": ...}`` just before the step.
        """
        if not callable(loss_fn):
            raise TypeError("backward_step takes a function, such as `lambda: loss(model(x), y)`")
        self.zero_grad()
        changes, counts = BufferChanges(), None
        try:
            with observing(changes):
                loss = loss_fn()
            if not isinstance(loss, Tensor):
                raise TypeError(f"loss_fn must return a Tensor, not {type(loss).__name__}")
            value = float(loss)
            if math.isnan(value):
                raise NaNLoss
            loss.backward()
            if logger is not None:
                logger({"loss": value, "lr": self.lr})
            counts = [slot.t for slot in self._held.values()]
            self.step()
        except BaseException:
            # If Ctrl-C had to wait for the step, then the step was taken, and its buffers stay.
            if counts in (None, [slot.t for slot in self._held.values()]):
                changes.undo()
            raise
        return value

    # Saving

    def state_dict(self) -> dict[str, Any]:
        lost = {"lost_bases": [list(row) for row in self._lost_bases]} if self._lost_bases else {}
        return super().state_dict() | lost

    def _check_state_dict(self, state: Mapping[str, Any]) -> dict[str, Any]:
        settings = super()._check_state_dict(state)
        check = Optimizer.lr._check
        lost = tuple((key, check(r), check(base)) for key, r, base in state.get("lost_bases", ()))
        return settings | {"_rates_are_bases": False, "_lost_bases": lost}

    # Rates

    def get_lr(self, key: str | None = None) -> float:
        """Return the default rate, or the rate at which `key` is stepped."""
        self._require_unspent()
        own = None if key is None else self._slot(key).lr
        return self.lr if own is None else own

    @announces("set_lr")
    def set_lr(self, lr: float | Mapping[str, float | None]) -> None:
        """Set the default learning rate, or the rates of single keys.

        Parameters
        ----------
        lr : float or dict
            A number sets the default rate. A dict gives each of its keys a rate of its own, and
            the value None makes a key use the default again.
        """
        if not isinstance(lr, Mapping):
            self.lr = lr
            return
        check = type(self).lr._check
        rates = {self._slot(key): None if r is None else check(r) for key, r in lr.items()}
        self._set_own_rates(rates)

    @uninterrupted
    def _set_own_rates(self, rates: Mapping[Slot, float | None]) -> None:
        for slot, rate in rates.items():
            if slot.lr != rate:
                slot.lr = rate
                self._launches.pop(WHOLE_PLAN, None)

    @uninterrupted
    def _convert(self, kind: type[Converted], **settings: Any) -> Converted:
        """Move the parameters, rates and state to a new optimizer. This one is then unusable."""
        self._require_unspent()
        if type(self).__module__ != kind.__module__:
            raise TypeError(
                f"converting would give a plain {kind.__name__}, without what "
                f"{type(self).__name__} adds. Write a subclass of {kind.__name__} and build that."
            )
        new = kind._build(kind._arguments(self._settings() | settings), {})
        new._held, new._jit = self._held, self._jit
        new._rates_are_bases, new._lost_bases = self._rates_are_bases, self._lost_bases
        if new._state_names() != self._state_names():
            new._state_changed()
        vars(self).update(_successor=new, _held={}, _launches={})
        return new


def _run(ready: list[tuple[Group, list[float]]]) -> None:
    """Launch each group's kernel with its coefficients, and count the step."""
    for group, values in ready:
        group.launch(values)
        mark_written(group.params)
        for slot in group.slots:
            slot.t += 1


_run_to_the_end = uninterrupted(_run)


def _look_up(
    function: rules.Scalar, names: tuple[str, ...], owner: object, known: dict[str, float]
) -> list[float]:
    """Find each coefficient of `function` in `known`, or else as an attribute of `owner`."""
    values = []
    for name in names:
        value = known[name] if name in known else getattr(owner, name, None)
        if type(value) is float:  # the usual case, which needs no conversion
            values.append(value)
            continue
        try:
            values.append(float((function.__kwdefaults__ or {})[name] if value is None else value))
        except (KeyError, TypeError):
            raise rules.RuleError(
                f"{function.__qualname__} takes {name!r}, but {type(owner).__name__} has no number "
                "of that name: set it as a hyperparameter, or return it from coefficients()"
            ) from None
    return values
