"""Read the hyperparameters of a `Configurable`, check new ones, and build one from its config."""

from __future__ import annotations

import contextlib
import difflib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from minigrad.optim.machinery.hyperparameters import Hyperparameter


def _declared(kind: Any) -> dict[str, Hyperparameter]:
    names = [*inspect.signature(kind).parameters]
    for ancestor in kind.__mro__:
        names += vars(ancestor).copy()  # another thread's `getattr` can add `__annotations__` to it
    found = {name: getattr(kind, name, None) for name in names}
    return {name: h for name, h in found.items() if isinstance(h, Hyperparameter)}


#: Lists the hyperparameters of a class, in its constructor's order.
declared: Callable[[Any], dict[str, Hyperparameter]] = functools.cache(_declared)


def settings_of(owner: object) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in declared(type(owner))}


def plain(value: Any) -> Any:
    """Turn settings into JSON data. A penalty becomes its config."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return getattr(value, "config", value)


def no_such(kind: type, name: object) -> str:
    close = difflib.get_close_matches(str(name), declared(kind), n=1)
    return (
        f"{kind.__name__} has no hyperparameter {name!r}"
        + (f"; did you mean {close[0]!r}?" if close else ".")
        + f" It has: {', '.join(declared(kind))}."
    )


def checked(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` as a `kind` stores them, or raise if one is unknown or invalid."""
    known = declared(kind)
    for name in settings:
        if name not in known:
            raise ValueError(no_such(kind, name))
    return {name: known[name]._check(value) for name, value in settings.items()}


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name not in ("type", "param_groups")}


def class_of(base: type, config: Any) -> Any:
    """Find the subclass of `base` that `config` names. Of several, take the newest."""
    if not isinstance(config, Mapping) or not isinstance(config.get("type"), str):
        raise ValueError(f"a config is a dict with a 'type', not {config!r}")
    family = [base]
    for member in family:
        family.extend(member.__subclasses__())
    known = {member.__name__: member for member in family[1:]}
    if config["type"] not in known:
        raise ValueError(
            f"unknown type {config['type']!r}: define or import its class first. "
            f"Known types: {', '.join(sorted(known))}"
        )
    return known[config["type"]]


def build(kind: Any, settings: Mapping[str, Any], *leading: Any) -> Any:
    """Call the constructor, and then set the hyperparameters that it does not take."""
    settings = checked(kind, settings)
    built = _constructed(kind, settings, leading)
    vars(built).update(settings)
    built._check_combination()
    return built


def _constructed(kind: Any, settings: dict[str, Any], leading: tuple[Any, ...]) -> Any:
    signature = inspect.signature(kind)
    named = {name: value for name, value in settings.items() if name in signature.parameters}
    # A constructor with **options may pass on every hyperparameter, or may fix some itself.
    for arguments in settings, {k: v for k, v in settings.items() if k in named or k == "lr"}:
        with contextlib.suppress(TypeError):
            return kind(*leading, **arguments)
    try:
        signature.bind(*leading, **named)
    except TypeError as error:
        raise TypeError(
            f"{kind.__name__} cannot be built from this config: {error}. Each argument that "
            "has no default must be in the config, as a Hyperparameter of the same name."
        ) from None
    return kind(*leading, **named)
