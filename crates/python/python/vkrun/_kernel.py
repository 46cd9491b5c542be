"""Kernels."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Never

import numpy as np

from . import _native
from ._arguments import Prepared
from ._dtypes import DType
from ._errors import ArgumentError, Error, ValidationError, count
from ._fusion import compute_pending, fusing
from ._interface import Interface
from ._shader import Recipe, Shader, Source, items_of


@dataclass(frozen=True)
class Options:
    entry: str | None
    spec: list[tuple[str, Any]]
    array_len: list[tuple[str, int]]
    subgroup_size: int | None
    full_subgroups: bool
    allow_overlap: bool
    statistics: bool = False
    count_lines: bool = False


@dataclass(frozen=True)
class Blueprint:
    """All that a kernel is made from. `shader` is the recipe's, if that has been compiled."""

    recipe: Recipe
    options: Options
    shader: Shader | None = None

    @staticmethod
    def of(
        source: Source | Shader,
        language: str | None = None,
        entry: str | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
        name: str | None = None,
        dxc: bool = False,
    ) -> Blueprint:
        if not isinstance(source, Shader):
            recipe = Recipe.of(source, language, entry, include, name, dxc)
            return Blueprint(recipe, Options(entry, [], [], None, False, False))
        if language or include or name or dxc:
            raise ArgumentError(
                "that shader is compiled already, so it takes no language, dxc, include or name"
            )
        chosen = source._recipe.options.entry if entry is None else str(entry)
        return Blueprint(source._recipe, Options(chosen, [], [], None, False, False), source)

    def given(self, define: Mapping[str, Any] | None, spec: Mapping[Any, Any] | None) -> Blueprint:
        constants = dict(items_of(spec, "spec"))
        recipe = self.recipe.defining(define)
        if recipe.is_wgsl:
            # Its overrides get their values when it is compiled.
            recipe, constants = recipe.defining(constants), {}
        options = dataclasses.replace(
            self.options, spec=list((dict(self.options.spec) | constants).items())
        )
        return Blueprint(recipe, options, self.shader if recipe == self.recipe else None)

    def build(self, **options: Any) -> Kernel:
        return Kernel(
            self.shader or Shader._of(self.recipe), dataclasses.replace(self.options, **options)
        )


class Kernel:
    """A shader that can be called. Make one with `kernel`."""

    def __init__(self, shader: Shader, options: Options) -> None:
        self._blueprint = Blueprint(shader._recipe, options, shader)
        self._shader = shader
        self._native = _native.Kernel(shader._native, options)
        self._interface = Interface(self._native, shader.name)

    def __call__(
        self, names: Mapping[Any, Any] | None = None, /, *more: Never, **arguments: Any
    ) -> None:
        """Queues a dispatch, with the shader's bindings, push constants and uniforms by name.

        `threads` is the number of invocations along up to three axes, and is rounded up to whole
        workgroups. `groups` counts the workgroups instead. `names` holds the names that cannot be
        keywords. A NumPy array is uploaded, and copied back if the shader may write it.
        """
        if more or names is not None and not isinstance(names, Mapping):
            taken = ", ".join(f"{it}=" for it in self._interface.parameters())
            raise self._interface.error(
                f"its arguments go by name: {taken}, and threads= or groups="
            )
        if fusing.pending:
            compute_pending()
        if (names is None or type(names) is dict) and self._native.run(names, arguments, False):
            return
        prepared = Prepared(self._native, self._interface, names or {}, arguments)
        try:
            self._native.run(prepared.names, prepared.grid, True)
        except ValidationError:
            # It has run all the same.
            with contextlib.suppress(Error):
                prepared.temporaries.copy_back()
            raise
        prepared.temporaries.copy_back()

    @property
    def shader(self) -> Shader:
        """Its code."""
        return self._shader

    @property
    def name(self) -> str:
        """What messages and reports call it."""
        return self._shader.name

    @property
    def local_size(self) -> tuple[int, ...]:
        """The invocations of a workgroup along each of the three axes."""
        return self._interface.local_size

    def dtype(self, binding: str, /) -> DType:
        """The NumPy type of a buffer's elements, with the shader's offsets and stride.

        That of a vector or a matrix is a row, which adds an axis to `zeros(n, dtype)`.
        """
        found = self._interface.bindings.get(str(binding))
        if found is None:
            raise self._interface.unknown(str(binding))
        if found.dtype is None:
            raise self._interface.error(f"`{binding}` is no array of one type of number or struct")
        return np.dtype((found.dtype, found.row)) if found.row else found.dtype

    def replace(
        self, *, define: Mapping[str, Any] | None = None, spec: Mapping[Any, Any] | None = None
    ) -> Kernel:
        """The same kernel with these macros and specialisation constants changed."""
        return self._blueprint.given(define, spec).build()

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._shader, self._blueprint.options)

    def __repr__(self) -> str:
        takes = self._interface.parameters()
        return f"Kernel({self.name!r}, takes={takes}, local_size={self.local_size})"


def kernel(
    source: Source | Shader,
    /,
    *,
    language: str | None = None,
    dxc: bool = False,
    entry: str | None = None,
    define: Mapping[str, Any] | None = None,
    spec: Mapping[Any, Any] | None = None,
    include: Sequence[str | os.PathLike[str]] = (),
    name: str | None = None,
    subgroup_size: int | None = None,
    full_subgroups: bool = False,
    allow_overlap: bool = False,
    array_len: Mapping[str, int] | None = None,
) -> Kernel:
    """Compiles a path, source text or SPIR-V bytes. The device is not used until the first call.

    `language` is `glsl`, `hlsl`, `wgsl`, `slang` or `spvasm`, and by default follows from the
    file's extension. With `dxc`, the program of that name compiles HLSL. `define` has macros, and
    `spec` has specialisation constants, by name or id. With `allow_overlap`, a binding that is
    written may overlap another in part. `array_len` gives the lengths of descriptor arrays that
    the shader leaves open.

    A shader is native code: one that runs outside its buffers, or for ever, can end the process.
    """
    blueprint = Blueprint.of(source, language, entry, include, name, dxc).given(define, spec)
    return blueprint.build(
        array_len=[
            (key, count(it, "a length", 32)) for key, it in items_of(array_len, "array_len")
        ],
        subgroup_size=None if subgroup_size is None else count(subgroup_size, "subgroup_size", 32),
        full_subgroups=bool(full_subgroups),
        allow_overlap=bool(allow_overlap),
    )
