"""Building what a configuration names, with one plain line for whatever goes wrong."""

import difflib
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import hydra.utils
from hydra.errors import InstantiationException

from chordnet import registry
from chordnet.errors import ChordnetError

_SIMPLE = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


def escaped(value: Any) -> Any:
    """Keep OmegaConf from taking any of a value's text for an interpolation."""
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if isinstance(value, dict):
        return {name: escaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


def unknown_setting(name: str, known: Iterable[str]) -> ChordnetError:
    group, dot, last = name.rpartition(".")
    close = difflib.get_close_matches(last, list(known), 1)
    hint = f"; did you mean {group}{dot}{close[0]}?" if close else ", so it would have no effect"
    return ChordnetError(f"there is no setting {name}{hint}")


def parameters_of(*functions: Callable) -> dict[str, inspect.Parameter]:
    """Return the named parameters of functions, each of which passes any other keywords on to the next."""
    named: dict[str, inspect.Parameter] = {}
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)} | named
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return named


def check_arguments(group: str, arguments: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]) -> None:
    """Refuse an argument that is not among the parameters, or that does not fit a simple annotation."""
    for name, value in arguments.items():
        if name not in parameters:
            raise unknown_setting(f"{group}.{name}", parameters)
        annotation = parameters[name].annotation
        is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        allowed = typing.get_args(annotation) if is_union else (annotation,)
        if not all(isinstance(option, type) and option in _SIMPLE for option in allowed):
            continue
        if type(value) not in allowed and not (type(value) is int and float in allowed):
            wanted = " or ".join(_SIMPLE[option] for option in allowed)
            raise ChordnetError(f"{group}.{name} must be {wanted}, not {value!r}")


def build_model(settings: Mapping[str, Any]) -> Any:
    """Return a fresh model from its ``kind`` and its settings."""
    arguments = {name: value for name, value in settings.items() if name != "kind"}
    try:
        return registry.class_of(settings["kind"]).from_config(**arguments)
    except TypeError as error:
        raise ChordnetError(f"bad model settings: {error}") from error


def located(group: str, target: object) -> Any:
    try:
        return hydra.utils.get_object(str(target))
    except (ImportError, ValueError) as error:
        raise ChordnetError(f"{group}._target_ is {target}, which cannot be imported") from error


def instantiate(group: str, node: dict[str, Any], *positional: Any) -> Any:
    """Call the node's ``_target_``. A ``_partial_`` one is called all the same, as chordnet has its other arguments."""
    if "_target_" not in node:
        raise ChordnetError(f"{group} needs a _target_, such as a class's full name")
    located(group, node["_target_"])
    try:
        return hydra.utils.instantiate(escaped(node) | {"_partial_": True}, _convert_="all")(*positional)
    except (InstantiationException, TypeError, ValueError, ImportError, RuntimeError) as error:
        raise ChordnetError(f"bad {group}: {first_line(error.__cause__ or error)}") from error


def instantiate_each(group: str, node: dict[str, Any], role: type) -> list[Any]:
    """Build a group that maps names to ``_target_``s, or that is itself one. An entry of null or false is off."""
    entries = {group: node} if "_target_" in node else {f"{group}.{name}": entry for name, entry in node.items()}
    built = []
    for name, entry in entries.items():
        if entry is None or entry is False:
            continue
        built.append(instantiate(name, entry if isinstance(entry, dict) else {}))
        if not isinstance(built[-1], role):
            raise ChordnetError(f"{name} is {entry['_target_']}, which is not a Lightning {role.__name__}")
    return built
