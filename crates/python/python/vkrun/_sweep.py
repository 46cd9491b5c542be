"""The variants of a sweep, and where each variable goes."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ._errors import ArgumentError, CompileError, Error
from ._kernel import Blueprint, Kernel
from ._shader import items_of

Variables: TypeAlias = dict[str, Any]

# As in the tool, whose files hold no more rows.
_MAX_VARIANTS = 10_000
# So many variants are tried to see whether the shader compiles with a variable as a macro.
_PROBES = 8


def variants_of(sweep: Mapping[str, Iterable[Any]] | None) -> list[Variables]:
    """Every combination, with the last variable changing fastest."""
    axes = {}
    for name, values in items_of(sweep, "sweep"):
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ArgumentError(f"the sweep must have a list of values for `{name}`")
        some = itertools.islice(values, _MAX_VARIANTS + 1)
        axes[name] = [it.item() if isinstance(it, np.generic) else it for it in some]
    if not 0 < math.prod(map(len, axes.values())) <= _MAX_VARIANTS:
        raise ArgumentError(f"a sweep must have from 1 to {_MAX_VARIANTS} variants")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        raise ArgumentError(
            f"the parameters of {function!r} are unknown; wrap it in a lambda"
        ) from None


def taken_by(function: Callable[..., Any], available: Iterable[str]) -> list[str]:
    """Those of the names that the function has as parameters."""
    parameters = _parameters(function)
    takes_all = any(it.kind == it.VAR_KEYWORD for it in parameters.values())
    return [name for name in available if takes_all or name in parameters]


def call_with(function: Callable[..., Any], available: Variables) -> Any:
    """Calls it with the values that its parameters name."""
    keywords = {name: available[name] for name in taken_by(function, available)}
    positional = []
    for name, it in _parameters(function).items():
        if (
            name not in keywords
            and it.default is it.empty
            and it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)
        ):
            own = getattr(function, "__name__", "a function")
            raise ArgumentError(
                f"`{own}` takes `{name}`, "
                f"which is none of {', '.join(available) or 'the arguments'}"
            )
        if it.kind == it.POSITIONAL_ONLY:
            positional.append(keywords.pop(name, it.default))
    return function(*positional, **keywords)


def resolved(value: Any, variables: Variables) -> Any:
    return call_with(value, variables) if callable(value) else value


class Kernels:
    """Makes the kernel of each variant.

    A variable is a specialisation constant, a push constant or a uniform if the shader has one of
    its name, and otherwise a macro if the source has the word.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        define: Mapping[str, Any] | None,
        spec: Mapping[Any, Any] | None,
        variants: list[Variables],
    ) -> None:
        self._blueprint = blueprint
        self._define, self._spec = dict(items_of(define, "define")), dict(items_of(spec, "spec"))
        self._macros, sample = self._find_macros(variants)
        names, interface = list(variants[0]), sample._interface
        self._constants = [name for name in names if name in interface.constants]
        self.members = [name for name in names if name in interface.members]
        functions = [it for it in (*self._define.values(), *self._spec.values()) if callable(it)]
        self.used = {*self._macros, *self._constants, *self.members}.union(
            *(taken_by(it, names) for it in functions)
        )

    def _build(
        self, variables: Variables, macros: Iterable[str], constants: Iterable[str]
    ) -> Kernel:
        define, spec = (
            {name: variables[name] for name in swept}
            | {
                name: resolved(it, variables)
                for name, it in given.items()
                if callable(it) or name not in swept
            }
            for given, swept in ((self._define, macros), (self._spec, constants))
        )
        return self._blueprint.given(define, spec).build()

    def _find_macros(self, variants: list[Variables]) -> tuple[tuple[str, ...], Kernel]:
        """The most of the variables with which it compiles.

        A declaration breaks if its name is a macro.
        """
        words = self._blueprint.recipe.words() if variants[0] else set()
        names = [name for name in variants[0] if name in words]
        try:
            plain = self._build(variants[0], (), ())._interface
            names = [name for name in names if name not in plain.constants | plain.members]
        except Error:
            pass  # It needs some of the macros.
        probes = variants[:: -(-len(variants) // _PROBES)] + variants[-1:]
        errors = []
        for size in range(len(names), -1, -1):
            for macros, variables in itertools.product(itertools.combinations(names, size), probes):
                try:
                    return macros, self._build(variables, macros, ())
                except (CompileError, ArgumentError) as error:
                    errors.append(error)
        raise errors[0]

    def of(self, variables: Variables) -> Kernel:
        return self._build(variables, self._macros, self._constants)
