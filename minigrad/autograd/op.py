"""An op: a forward function, and a derivative for each of its inputs.

The derivative is written as a vector-Jacobian product, or *vjp*. It is given `g`, the gradient of
the loss with respect to the op's output, and returns the gradient with respect to one input. A vjp
is ordinary NumPy code, and `backward()` runs it on plain arrays. When it runs on Tensors instead,
the same lines record a graph of their own. That is how higher derivatives work.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, TypeAlias

from minigrad.autograd.machinery.signature import Signature
from minigrad.autograd.values import TensorBase, Value, as_array_or_number
from minigrad.support.observers import announces

Vjp: TypeAlias = Callable[..., Value]


class Op:
    """A differentiable function, made by the `op` decorator."""

    def __init__(self, forward: Callable[..., Value], vjps: tuple[Vjp | None, ...]) -> None:
        self.signature = Signature(forward, vjps)  # raises if the vjps do not fit the function
        self.forward, self.vjps = forward, vjps
        self.name = self.signature.name
        self.variadic = self.signature.variadic  # whether it takes any number of inputs
        functools.update_wrapper(self, forward)  # so that help(op) shows the function's docstring

    def __call__(self, *args: Value, **kwargs: Any) -> Value:
        # The first arguments, one for each vjp, are the inputs. Any others, such as an axis, are
        # called static, and never get a gradient.
        inputs, static = self.signature.split(args, kwargs)
        return self._run(inputs, static)

    @announces("op")  # this lets `mg.explain` and `mg.compile` watch the call
    def _run(self, inputs: tuple[Value, ...], static: dict[str, Any]) -> Value:
        """If any input is a Tensor, let it record the op. Otherwise only compute."""
        for x in inputs:
            if isinstance(x, TensorBase):  # the base class of Tensor
                return x._apply(self, inputs, static)  # this uses all the inputs: any x will do
        return self.forward(*map(as_array_or_number, inputs), **static)

    def __get__(self, tensor: object, owner: type | None = None) -> Callable[..., Value]:
        """Act as a method when placed in a class, so that ``t.exp()`` means ``exp(t)``."""
        return self if tensor is None else types.MethodType(self, tensor)

    def __reduce__(self) -> str:
        """Let a model that holds an op be pickled or copied. Only the op's name is stored."""
        return self.forward.__qualname__

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def op(*vjps: Vjp | None) -> Callable[[Callable[..., Value]], Op]:
    """Turn a function of arrays into an op that takes Tensors and can be differentiated.

    Parameters
    ----------
    *vjps : callable or None
        One for each input, in order. ``vjp(g, out, *inputs, **static)`` returns the gradient for
        that input, given the gradient `g` for the output `out`. It may leave the result in the
        broadcast shape. It must not write to its arguments. It must compute only from them and
        from constants, or second derivatives are wrong. None marks an input with no gradient. The
        function's remaining arguments, such as an axis or a shape, are *static*. A function of
        ``*inputs`` has a single vjp, which returns a list with a gradient for each input.

    Examples
    --------
    >>> @mg.op(lambda g, out, x: g * 3 * x**2)
    ... def cube(x):
    ...     return x**3
    >>> mg.gradcheck(cube, [1.0, -2.0])
    True
    """
    return lambda forward: Op(forward, vjps)
