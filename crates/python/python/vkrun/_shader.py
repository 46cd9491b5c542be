"""Shaders: where they come from, and compiling them."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import ArgumentError, text

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


def items_of(given: Mapping[Any, Any] | None, name: str) -> list[tuple[str, Any]]:
    """With NumPy's numbers as Python's."""
    if not isinstance(given, Mapping | None):
        raise ArgumentError(f"{name} must be a dict, not {type(given).__name__}")
    return [
        (str(key), it.item() if isinstance(it, np.generic) else it)
        for key, it in (given or {}).items()
    ]


@dataclass(frozen=True)
class Options:
    language: str | None
    entry: str | None
    define: list[tuple[str, str]]
    include: list[Path]
    dxc: bool


@dataclass(frozen=True)
class Recipe:
    """All that a shader is compiled from. The source is a path, text or SPIR-V."""

    source: Path | str | bytes
    name: str
    options: Options

    @staticmethod
    def of(
        source: Source,
        language: str | None,
        entry: str | None,
        include: Sequence[str | os.PathLike[str]],
        name: str | None,
        dxc: bool,
    ) -> "Recipe":
        given: Path | str | bytes
        if isinstance(source, bytes | bytearray | memoryview):
            given = bytes(source)
        elif isinstance(source, str) and ("\n" in source or "{" in source):
            given = source
            language = language or ("wgsl" if "@workgroup_size" in source else None)
        elif isinstance(source, str | os.PathLike):
            given = Path(source).absolute()
        else:
            raise ArgumentError(
                f"a shader is a path, source text or SPIR-V bytes, not {type(source).__name__}"
            )
        folders = [include] if isinstance(include, str | os.PathLike) else include
        if not isinstance(folders, Sequence) or not all(
            isinstance(it, str | os.PathLike) for it in folders
        ):
            raise ArgumentError("include must be a list of folders")
        options = Options(
            None if language is None else text(language, "language"),
            None if entry is None else text(entry, "entry"),
            [],
            [Path(it).absolute() for it in folders],
            bool(dxc),
        )
        own = given.stem if isinstance(given, Path) else "shader"
        return Recipe(given, own if name is None else text(name, "name"), options)

    @property
    def is_wgsl(self) -> bool:
        extension = self.source.suffix[1:] if isinstance(self.source, Path) else ""
        return (self.options.language or extension).lower() == "wgsl"

    def defining(self, define: Mapping[str, Any] | None) -> "Recipe":
        values = {
            key: str(int(it) if isinstance(it, bool) else it)
            for key, it in items_of(define, "define")
        }
        if values and isinstance(self.source, bytes):
            raise ArgumentError("SPIR-V is compiled already, so nothing can be defined for it")
        merged = list((dict(self.options.define) | values).items())
        return dataclasses.replace(self, options=dataclasses.replace(self.options, define=merged))

    def compile(self) -> _native.Shader:
        if isinstance(self.source, bytes):
            return _native.Shader.from_spirv(self.source, self.name)
        if isinstance(self.source, Path):
            return _native.Shader.from_file(self.source, self.name, self.options)
        return _native.Shader.from_source(self.source, self.name, self.options)

    def words(self) -> set[str]:
        """The names in its code and in the files that it includes."""
        if isinstance(self.source, Path):
            files = (
                _native.Shader.dependencies(self.source, self.options)
                if self.source.suffix != ".spv"
                else []
            )
            texts = [Path(it).read_text("latin-1") for it in files]
        else:
            texts = [self.source] if isinstance(self.source, str) else []
        code = (re.sub(r"//.*|(?s:/\*.*?\*/)", " ", it) for it in texts)
        return {word for it in code for word in re.findall(r"\w+", it)}


class Shader:
    """Compiled SPIR-V. It needs no device, and its pickle needs no source or compiler."""

    def __init__(
        self,
        source: Source,
        /,
        *,
        language: str | None = None,
        dxc: bool = False,
        entry: str | None = None,
        define: Mapping[str, Any] | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
        name: str | None = None,
    ) -> None:
        """The arguments are those of `kernel`."""
        self._recipe = Recipe.of(source, language, entry, include, name, dxc).defining(define)
        self._native = self._recipe.compile()

    @staticmethod
    def _of(recipe: Recipe) -> "Shader":
        shader = Shader.__new__(Shader)
        shader._recipe, shader._native = recipe, recipe.compile()
        return shader

    @property
    def name(self) -> str:
        """What messages and reports call it."""
        return self._recipe.name

    @property
    def spirv(self) -> bytes:
        """Its code, with the lines and the text of its source."""
        return self._native.spirv()

    def __getstate__(self) -> tuple[Recipe, bytes]:
        return self._recipe, self.spirv

    def __setstate__(self, state: tuple[Recipe, bytes]) -> None:
        self._recipe, spirv = state
        self._native = _native.Shader.from_spirv(spirv, self._recipe.name)

    def __repr__(self) -> str:
        return f"Shader({self.name!r})"
