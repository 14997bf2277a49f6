"""`HookHandle`, which keeps a forward hook on its module until you remove it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

ForwardHook = Callable[[Any, tuple[Any, ...], Any], Any]


class HookHandle:
    """What `Module.register_forward_hook` returns."""

    def __init__(self, module: Any, hook: ForwardHook) -> None:
        if not callable(hook):
            raise TypeError(f"a hook is a function of (module, inputs, output), not {hook!r}")
        self.hook, self._module = hook, module
        module._forward_hooks += (self,)

    def remove(self) -> None:
        """Take the hook off its module. A second call does nothing."""
        self._module._forward_hooks = tuple(h for h in self._module._forward_hooks if h is not self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
