"""`Tensor`: an array that remembers how it was computed."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.autograd import elementwise, graph
from minigrad.autograd.graph import Node
from minigrad.autograd.machinery import checks, conversions, leaves, marks
from minigrad.autograd.machinery.keeping import copy_if_shared, keep_inputs, keep_static
from minigrad.autograd.mode import mode
from minigrad.autograd.op import Op
from minigrad.autograd.operators import Operators
from minigrad.autograd.values import Value, needs_gradient
from minigrad.param import Param, add_gradients
from minigrad.support import devices
from minigrad.support.arguments import flag
from minigrad.support.devices import Array
from minigrad.support.observers import announces


class Tensor(Operators):  # `Operators` makes ``x + y`` call the op ``add(x, y)``, and so on
    """An array that records the ops applied to it, so that `backward` can differentiate them.

    A tensor that you construct is a *leaf*. One that an op returns is *computed*.

    Parameters
    ----------
    data : array, list, number or DataFrame
        The values, which are copied.
    requires_grad : bool
        Whether `backward` should find this tensor's gradient. Integers then become float64.
    dtype : NumPy type, optional
        The type of the entries. By default it is the type of `data`.
    name : str, optional
        What pictures and error messages call this tensor.

    Examples
    --------
    >>> x = mg.Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])
    """

    # A tensor has only these attributes, so a misspelt name is an error. The first is Python's.
    __slots__ = ("__weakref__", "_data", "_marks", "_node", "_param", "_requires_grad", "name")

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        requires_grad = flag("requires_grad", requires_grad)  # raises unless it is True or False
        conversions.warn_if_gradient_is_lost(data, "mg.Tensor(t)", "t.detach()")
        array = checks.new_array(data, dtype, as_floats=requires_grad)
        self._set_up(array, None, marks.of_new_leaf())
        self.name = name
        if requires_grad:
            self.requires_grad = True  # this also makes `_param`, which holds `.grad`

    def _set_up(self, data: Array, node: Node | None, its_marks: marks.Marks) -> None:
        self._data = data  # the values
        self._node = node  # how they were computed. It is None if no gradient flows further back.
        self._requires_grad = node is not None
        self._param: Param | None = None  # the pair (data, grad), or None if no grad is kept
        self._marks = its_marks  # what the checks remember, such as whether it is a leaf
        self.name = None

    # The forward pass: every op on a Tensor comes through here

    def _apply(self, op: Op, inputs: tuple[Value, ...], static: dict[str, Any]) -> Tensor:
        """Run `op` on the arrays of its `inputs`. If one needs a gradient, record the op."""
        # Each `keep_` function copies what the caller could change before the backward pass.
        inputs, values = keep_inputs(op, inputs)  # `values` has each Tensor's array in its place
        try:
            out = checks.as_result(op, op.forward(*values, **static))
        except ValueError as error:  # NumPy's message does not name the op
            raise checks.with_shapes(error, op, values) from error

        result = Tensor.__new__(Tensor)  # `__init__` would copy the array, and make a leaf
        has_slope = out.dtype.kind == "f"  # integers and booleans have no gradient
        if mode.recording and has_slope and any(map(needs_gradient, inputs)):
            # The time orders the backward pass. It also shows if an input is written to later.
            time = marks.note_use(inputs)
            node = Node(op, inputs, values, keep_static(static), time)
            result._set_up(out, node, marks.COMPUTED)
        else:  # it gets no node. If no_grad() is the reason, its marks remember that.
            result._set_up(copy_if_shared(out, values), None, marks.of_constant(inputs))
        return result

    # The backward pass

    @announces("backward")  # this lets tools such as `mg.explain` watch the call
    def backward(self, gradient: Any = None) -> None:
        """Add this tensor's gradient with respect to each leaf into that leaf's `grad`.

        Parameters
        ----------
        gradient : array, optional
            The gradient of some later result with respect to this tensor. It is 1 by default,
            which is possible only for a tensor of one entry.
        """
        checks.require_graph(self)
        checks.warn_if_nan(self)
        gradients = graph.gradients_of(self, checks.starting_gradient(self, gradient))
        add_gradients((x._param, g) for x, g in gradients.items())  # x.grad += g

    def retain_grad(self) -> None:
        """Make `backward` fill `grad` on this computed tensor, as it does on a leaf."""
        if not self._requires_grad:
            raise RuntimeError("retain_grad() needs a tensor with requires_grad=True")
        if self._node is not None and self._param is None:
            # A Param gives it a `.grad`. A Param is writable, so it gets a copy of the values.
            self._param = Param(self._data.copy(), np.zeros_like(self._data))

    # The values and the gradient

    @property
    @announces("read_data")
    def data(self) -> Array:
        """The values, as an array. Assigning to a leaf's writes into the same memory.

        A computed tensor's are read-only, since the backward pass needs them. On a GPU, where
        arrays cannot be read-only, they are a copy.
        """
        return leaves.lend_data(self)  # the checks will notice a write through this array

    @data.setter
    def data(self, values: Any) -> None:
        checks.require_leaf(self, "have its .data assigned")
        leaves.write_data(self, values)

    @property
    @announces("read_grad")
    def grad(self) -> Array:
        """The gradient, as an array. It starts as zeros, and each `backward` adds into it."""
        checks.require_kept_gradient(self)
        return leaves.param_of(self).grad

    @grad.setter
    def grad(self, values: Any) -> None:
        leaves.write_grad(self, values)

    @property
    def param(self) -> Param:
        """A leaf's `data` and `grad`, as the pair that optimizers work on."""
        checks.require_leaf(self, "supply a Param")
        return leaves.param_of(self)

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Set it to False to freeze a leaf."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        leaves.set_requires_grad(self, flag("requires_grad", value))

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor was constructed, or you changed its `requires_grad` to True."""
        return self._marks.is_leaf

    def detach(self) -> Tensor:
        """Return a copy of the values, as a leaf through which no gradient flows."""
        return Tensor(self._data)

    def to(self, device: str) -> Tensor:
        """Return this tensor on `device`, "cpu" or "cuda". Gradients flow back to this one."""
        devices.check_device(device)
        return elementwise.to_device(self, device)
