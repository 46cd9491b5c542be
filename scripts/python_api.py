#!/usr/bin/env python3
"""Lists the public API of the installed Python package.

CI compares it with docs/python-api.txt. After a change that is meant, write the output there.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import vkrun

# The package's functions make these. Their constructors are not public.
MADE_BY_FUNCTIONS = ("Array", "Comparison", "Graph", "Image", "Kernel", "Profile", "Results")


def signature(function: Callable[..., Any]) -> str:
    """Without the annotations, whose text differs between versions of Python and NumPy."""
    found = inspect.signature(function)
    bare = [it.replace(annotation=it.empty) for it in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(kind: type) -> Iterator[str]:
    if dataclasses.is_dataclass(kind):
        yield from (field.name for field in dataclasses.fields(kind))
        return
    own = [base for base in kind.__mro__ if base.__module__.startswith("vkrun")]
    for name in sorted(
        {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    ):
        if name == "__init__" and kind.__name__ in MADE_BY_FUNCTIONS:
            continue
        member = getattr(kind, name, None)
        is_special = name.endswith("__") and (
            inspect.isfunction(member) or isinstance(member, property)
        )
        if is_special or not name.startswith("_"):
            yield name + (signature(member) if callable(member) else "")


def main() -> None:
    for name in vkrun.__all__:
        item = getattr(vkrun, name)
        if getattr(item, "__module__", None) != "vkrun":
            print(name)
        elif isinstance(item, type):
            bases = [it.__name__ for it in item.__bases__ if issubclass(it, BaseException)]
            print(f"class {name}({', '.join(bases)})".removesuffix("()"))
            for member in members(item):
                print(f"    {member}")
        else:
            print(name + signature(item))


if __name__ == "__main__":
    main()
