"""`Module`: a function with parameters, which it finds among its own attributes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from minigrad import devices
from minigrad.arguments import flag
from minigrad.autograd.op import Value
from minigrad.autograd.tensor import Tensor, existing_param, move
from minigrad.nn import state
from minigrad.nn.hooks import ForwardHook, HookHandle
from minigrad.observers import announces
from minigrad.param import uninterrupted
from minigrad.saving import Saveable


class Module(Saveable):
    """The base class of layers and models. Store the parts as attributes, and define `forward`.

    A *parameter* is a leaf Tensor of floats, held in an attribute or in a list, tuple or dict
    there, by this module or by one inside it. There is nothing to register, and no need to call
    ``super().__init__()``.

    Examples
    --------
    >>> class Residual(nn.Module):
    ...     def __init__(self, width):
    ...         self.inner = nn.Linear(width, width)
    ...         self.gain = mg.Tensor(0.1, requires_grad=True, dtype=np.float32)
    ...
    ...     def forward(self, x):
    ...         return x + self.gain * mg.relu(self.inner(x))
    >>> [name for name, _ in Residual(4).named_parameters()]
    ['gain', 'inner.weight', 'inner.bias']
    """

    #: Whether the module is in training mode. See `train` and `eval`.
    training: bool = True
    _forward_hooks: tuple[HookHandle, ...] = ()
    _buffers: Mapping[str, bool] = {}  # for each buffer's name, whether `state_dict` includes it

    def forward(self, *args: Any, **kwargs: Any) -> Value:
        """Compute the output. Call the module itself, as ``model(x)``, to run this."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x)")

    @announces("module")
    def __call__(self, *args: Any, **kwargs: Any) -> Value:
        output = self.forward(*args, **kwargs)
        for handle in self._forward_hooks:
            replacement = handle.hook(self, args, output)
            output = output if replacement is None else replacement
        return output

    def register_forward_hook(self, hook: ForwardHook) -> HookHandle:
        """Call ``hook(module, inputs, output)`` after each call of this module.

        Parameters
        ----------
        hook : function
            `inputs` is the tuple of positional arguments. If the hook returns anything but None,
            that replaces the output. Hooks run in the order in which they were registered.

        Returns
        -------
        A handle. Its ``remove()`` takes the hook away, and so does leaving ``with handle:``.

        Examples
        --------
        >>> model = nn.MLP(4, 8, 2)
        >>> with model[1].register_forward_hook(lambda module, inputs, out: print(out.shape)):
        ...     scores = model(np.ones((5, 4)))
        (5, 8)
        """
        return HookHandle(self, hook)

    # What a module holds

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """List each parameter once, frozen or not, with a name such as ``"0.weight"``."""
        buffers = set(self.buffers())
        tensors = _each_once(_walk(self), Tensor)
        return [(name, t) for name, t in tensors if t not in buffers and t.dtype.kind == "f"]

    def parameters(self) -> list[Tensor]:
        """List each parameter once, frozen or not."""
        return [tensor for _, tensor in self.named_parameters()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """List this module, under the name ``""``, and each module inside it once."""
        return _each_once(_walk(self), Module)

    def modules(self) -> list[Module]:
        """List this module and each module inside it once."""
        return [module for _, module in self.named_modules()]

    def register_buffer(self, name: str, tensor: Value, persistent: bool = True) -> None:
        """Set an attribute to a tensor that is saved and moved with the module, but not trained.

        With ``persistent=False`` it is left out of `state_dict`.
        """
        if not isinstance(name, str) or not name.isidentifier() or hasattr(type(self), name):
            raise ValueError(f"a buffer's name must be a new attribute name, not {name!r}")
        setattr(self, name, _as_buffer(tensor))
        self._buffers = {**self._buffers, name: persistent}

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, _as_buffer(value) if name in self._buffers else value)

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """List each buffer once, with its name."""
        return _each_once(((name, t) for name, t, _ in self._all_buffers()), Tensor)

    def buffers(self) -> list[Tensor]:
        """List each buffer once."""
        return [tensor for _, tensor in self.named_buffers()]

    def _all_buffers(self) -> Iterator[tuple[str, Tensor, bool]]:
        for prefix, module in _walk(self):
            if isinstance(module, Module):
                for name, persistent in module._buffers.items():
                    if (tensor := getattr(module, name, None)) is not None:
                        yield _join(prefix, name), tensor, persistent

    # Changing every part at once

    def train(self, mode: bool = True) -> Self:
        """Put every module in training mode, which `Dropout` and `BatchNorm1d` obey."""
        self.training = mode = flag("train() sets the mode, which", mode)
        for _, child in self._children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put every module in evaluation mode. To stop recording a graph, use `no_grad`."""
        return self.train(False)

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, the inner ones first: to initialise them, say."""
        for _, child in self._children():
            child.apply(function)
        function(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze every parameter, or with False freeze it."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    @announces("zero_grad")
    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0."""
        for parameter in self.parameters():
            if existing_param(parameter) is not None:
                parameter.grad = 0

    def to(self, device: str) -> Self:
        """Move every tensor, with its gradient, to "cpu" or "cuda", in place.

        Make the optimizer afterwards. If any tensor cannot be moved, none is.
        """
        devices.check_device(device)
        move([t for _, t in _each_once(_walk(self), Tensor) if t.device != device], device)
        return self

    # Saving and loading

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a NumPy copy of each parameter and buffer, under the name that PyTorch gives it.

        A tensor that is held in two places appears under both names.
        """
        return {name: tensor.numpy() for name, tensor in self._saved_tensors().items()}

    @uninterrupted
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Copy values into the parameters and buffers, in place. On any error none is changed.

        With ``strict=False``, names that only one side has are passed over.
        """
        for tensor, values in self._check_state_dict(state_dict, strict).items():
            tensor.data = values

    def _check_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> dict[Tensor, np.ndarray]:
        return state.match(self._saved_tensors(), state_dict, strict, type(self).__name__)

    def _saved_tensors(self) -> dict[str, Tensor]:
        persistent = {name: saved for name, _, saved in self._all_buffers()}
        tensors: dict[str, Tensor] = {}
        for name, t in _walk(self):
            wanted = isinstance(t, Tensor) and persistent.get(name, t.dtype.kind == "f")
            if wanted and tensors.setdefault(name, t) is not t:
                raise ValueError(f"two tensors are both named {name!r}: rename a dict's key")
        return tensors

    # Display

    def _children(self) -> list[tuple[str, Module]]:
        self.modules()  # refuses a model that contains itself, on which callers would never end
        return _each_once(_members(self), Module)

    def extra_repr(self) -> str:
        """Describe the settings: the constructor's arguments that differ from their defaults."""
        shown = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, argument.default)
            if name == "bias" and value is None:
                value = False
            if _is_setting(value) and _differs(value, argument.default):
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._parts()]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *lines])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def _parts(self) -> Iterable[tuple[str, Any]]:
        return self._children()


def _members(module: Module) -> Iterator[tuple[str, Any]]:
    """Yield the modules and tensors that `module` holds itself, with their names."""
    attributes = vars(module).items()
    # PyTorch's order: a module's own tensors come before whatever is inside its other attributes.
    for name, value in sorted(attributes, key=lambda item: not isinstance(item[1], Tensor)):
        yield from _unpack(name, value)


def _unpack(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Module | Tensor):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unpack(f"{name}.{key}", item)
    elif isinstance(value, set | frozenset) and any(isinstance(v, Module | Tensor) for v in value):
        raise TypeError(f"{name} is a set, whose items have no names: use a list or a dict")


def _walk(
    module: Module, prefix: str = "", outer: tuple[Module, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Yield `module` and every module and leaf tensor inside it, under each name that it has."""
    if any(module is other for other in outer):
        raise ValueError(
            f"{prefix} refers back to the {type(module).__name__} that holds it, so the model "
            "would contain itself. Store weakref.ref(module), or pass it to forward."
        )
    yield prefix, module
    for name, member in _members(module):
        if isinstance(member, Module):
            yield from _walk(member, _join(prefix, name), (*outer, module))
        elif member.is_leaf:
            yield _join(prefix, name), member


def _each_once(named: Iterable[tuple[str, Any]], kind: type) -> list[tuple[str, Any]]:
    """Keep the items of one kind, each under its first name."""
    first: dict[int, tuple[str, Any]] = {}
    for name, item in named:
        if isinstance(item, kind):
            first.setdefault(id(item), (name, item))
    return list(first.values())


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _as_buffer(value: Value) -> Tensor | None:
    """Make a leaf without a gradient, even of ``0.9 * self.average + 0.1 * x``."""
    if value is None or (isinstance(value, Tensor) and value.is_leaf and not value.requires_grad):
        return value
    return Tensor(value)


def _is_setting(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return value is None or isinstance(value, int | float | str)


def _differs(value: Any, default: Any) -> bool:
    per_axis = (default,) * len(value) if isinstance(value, tuple) else default
    return not _is_setting(default) or value not in (default, per_axis)  # (1, 1) is stride=1
