"""The cell magics `%%glsl`, `%%hlsl` and `%%wgsl`."""

import shlex
import sys
from typing import Any

from ._errors import ArgumentError
from ._kernel import kernel


def _add_magic(shell: Any, language: str) -> None:
    def magic(line: str, cell: str) -> None:
        """Makes a kernel of the cell, in a variable: `%%glsl NAME [MACRO=VALUE ...]`."""
        name, *macros = shlex.split(line) or [""]
        if not name.isidentifier() or not all("=" in it for it in macros):
            raise ArgumentError(f"write `%%{language} NAME [MACRO=VALUE ...]`")
        define = dict(it.split("=", 1) for it in macros)
        # An empty line stands for the magic's, so that a finding's line is the cell's.
        shell.user_ns[name] = kernel("\n" + cell, language=language, define=define, name=name)

    shell.register_magic_function(magic, "cell", language)


def load_ipython_extension(shell: Any) -> None:
    """Adds the cell magics. Importing vkrun in a notebook does that too."""
    for language in ("glsl", "hlsl", "wgsl"):
        _add_magic(shell, language)


def join_running_shell() -> None:
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        load_ipython_extension(shell)
