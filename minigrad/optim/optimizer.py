"""`Optimizer`: it applies a rule, written for one weight, to every entry of every parameter."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minigrad.autograd.tensor import Tensor
from minigrad.kernels import rules
from minigrad.optim.base import BaseOptimizer
from minigrad.optim.machinery import changes, groups
from minigrad.optim.machinery.guard import Guard
from minigrad.optim.machinery.hyperparameters import Flag, Hyperparameter
from minigrad.optim.machinery.launcher import Bundle, rule_of
from minigrad.optim.machinery.slots import Params, Slot
from minigrad.optim.machinery.state import initial_buffers
from minigrad.optim.machinery.tensor_rules import defines_tensor_rule
from minigrad.optim.penalties import OptionalPenalty, Penalty
from minigrad.support.devices import Array
from minigrad.support.observers import announces

Logger = Callable[[dict[str, float]], object]


class Optimizer(BaseOptimizer):
    """The base class of optimizers that use only the gradient, including those that you write.

    A subclass defines ``rule(p, g, <state>, *, <coefficients>)`` for a single weight `p` with
    gradient `g`, and returns the new weight and the new state. Each piece of state starts at 0,
    unless `initial_state` says otherwise. A coefficient is `lr`, `t` (the number of the step,
    counted from 1), a hyperparameter, or a value that the method `coefficients` returns.

    A method that looks at a whole tensor defines `tensor_rule` instead. It has the same arguments,
    but it gets arrays and returns arrays.

    Parameters
    ----------
    params : leaf Tensors or Params
        The parameters to train. A list gives them the keys "0", "1" and so on. To choose the keys,
        pass a dict, or (key, parameter) pairs. A list of dicts makes parameter groups. Each dict
        has its parameters under "params", and may set any hyperparameter for them.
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

    #: The update of a whole parameter. A class defines either this or `rule`.
    tensor_rule: Any

    #: If true, weight decay multiplies each weight by 1 - lr·weight_decay, and leaves g unchanged.
    decoupled_weight_decay = False

    def __init__(
        self,
        params: Params,
        lr: float,
        *,
        penalty: Penalty | None = None,
        weight_decay: float = 0,
        mask_updates: bool = False,
    ) -> None:
        defines_tensor_rule(type(self))  # raises unless the class has exactly one of the two rules
        self.lr, self.penalty = lr, penalty
        self.weight_decay, self.mask_updates = weight_decay, mask_updates
        super().__init__(params, may_be_groups=True)

    # What a subclass may define, besides its rule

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

    def initial_state(self, p: Array) -> Mapping[str, Any]:
        """Return, by name, the state that does not start as zeros in the shape of `p`.

        Parameters
        ----------
        p : array
            The weights of one parameter.
        """
        return {}

    # Stepping. A *slot* holds one parameter, with its state and its count of steps. A *kernel* is
    # the rule, compiled into a loop over the weights of several slots. A *launch* is one run of it.
    # A *bundle* is the slots of one launch. They have the same group, rate, count, type and device.

    @announces("step")
    def step(self, *keys: str) -> None:
        """Update all parameters, or only those with the given `keys`. Frozen ones do not change.

        A step is never half done. After Ctrl-C or an error, it was taken completely or not at all.
        """
        launches = []
        for bundle in self._launcher.plan(self, keys):
            # This is the same optimizer, but with the hyperparameters of the bundle's group.
            as_group = changes.in_group(self, bundle.slots[0].group)
            launches.append((bundle, as_group._numbers_for(bundle)))
        self._launcher.run(self, launches)  # for each weight: p, *state = rule(p, g, *state, ...)

    def _numbers_for(self, bundle: Bundle) -> list[Any]:
        """List the coefficients for a bundle's next step: of the rule, a penalty, and the decay."""
        slot = bundle.slots[0]
        lr = self.lr if slot.lr is None else slot.lr  # a key may have a rate of its own
        t = slot.t + 1
        # Each coefficient comes from this dict, or else from the hyperparameter of its name.
        coefficients = bundle.look_up(self, {"lr": lr, "t": t, **self.coefficients(lr, t)})
        # Before the kernel calls the rule, it does g += decay·p, and then p *= shrink.
        if self.decoupled_weight_decay:
            decay, shrink = 0.0, 1 - lr * self.weight_decay
        else:
            decay, shrink = self.weight_decay, 1.0
        return [*coefficients, decay, shrink]

    @announces("guarded_step")
    def backward_step(self, loss_fn: Callable[[], Tensor], logger: Logger | None = None) -> float:
        """Zero the gradients, compute the loss, backpropagate and step. Return that loss.

        A NaN loss raises `NaNLoss`, and a gradient that is not finite raises `NaNGradient`. After
        any error, the weights, the state and the model's running averages are unchanged.

        Parameters
        ----------
        loss_fn : function
            It takes no arguments, and returns the loss as a Tensor.
        logger : function, optional
            It is called with ``{"loss": ..., "lr": ...}`` just before the step.
        """
        with Guard(self._table, loss_fn) as guard:
            self.zero_grad()
            loss, value = guard.loss()  # this calls loss_fn
            loss.backward()
            guard.require_finite_gradients()
            if logger is not None:
                logger({"loss": value, "lr": self.lr})
            self.step()
        return value

    @property
    def jit(self) -> bool:
        """Set this to False to run the rule as plain Python, where `print` and debuggers work."""
        return self.__dict__.get("jit", True)

    @jit.setter
    def jit(self, value: bool) -> None:
        self.__dict__["jit"] = bool(value)  # `self.jit = ...` would call this setter again

    # The rule's arguments after p and g name its state. Each gets an array, called a buffer.
    # The buffers are made when they are first needed, which is usually at the first step.

    def _state_names(self) -> tuple[str, ...]:
        return rules.signature(rule_of(self)).state

    def _fresh_buffers(self, slot: Slot) -> dict[str, Array]:
        # `initial_state` may read `self.lr`, so it is shown this slot's own rate.
        opt = changes.with_settings(self, {} if slot.lr is None else {"lr": slot.lr})
        any_shape = defines_tensor_rule(type(self))  # a scalar rule's state has the shape of p
        return initial_buffers(slot, self._state_names(), opt.initial_state, any_shape)

    # Hyperparameters that differ between parameters

    @property
    def param_groups(self) -> Sequence[groups.ParamGroup]:
        """The parameter groups. Each is like a dict of "params" and of every hyperparameter."""
        return groups.ParamGroups(self)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Add parameters as a new group.

        Parameters
        ----------
        group : dict
            The parameters under "params", and any hyperparameters that differ from the defaults.
        """
        groups.add_one(self, group)

    def get_lr(self, key: str | None = None) -> float:
        """Return the default rate, or the rate at which `key` is stepped."""
        if key is not None:
            self._table.slot(key)  # raises if no parameter has this key
        return changes.rate_of(self, key)

    def set_lr(self, lr: float | Mapping[str, float | None]) -> None:
        """Set the default learning rate, or the rates of single keys.

        Parameters
        ----------
        lr : float or dict
            A number sets the default rate. A dict gives each of its keys a rate of its own, and
            the value None takes that rate away again.
        """
        if isinstance(lr, Mapping):
            changes.set_own_rates(self, lr)
        else:
            self.lr = lr
