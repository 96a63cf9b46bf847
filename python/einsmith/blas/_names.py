"""The names that fix a routine's type."""

import functools
from collections.abc import Callable
from typing import Any

from einsmith.blas._views import BODIES, expose

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


@functools.cache
def typed_names() -> dict[str, tuple[str, str]]:
    """For each name, its routine and its type's letter."""
    names = {}
    for routine, (_, types) in BODIES.items():
        for letter in types:
            prefix, real = PREFIXES[letter], PREFIXES[letter.lower()]
            if routine in ("iamax", "iamin"):
                names[f"i{prefix}{routine[1:]}"] = routine, letter
            elif routine in ("nrm2", "asum") and prefix != real:
                names[real + prefix + routine] = routine, letter
            else:
                names[prefix + routine] = routine, letter
            if routine in ("scal", "rot") and prefix != real:
                names[prefix + real + routine] = routine, letter
    return names


def find(name: str) -> Callable[..., Any]:
    if name not in typed_names():
        raise AttributeError(f"module 'einsmith.blas' has no attribute {name!r}")
    routine, letter = typed_names()[name]
    return expose(BODIES[routine][0], name, letter)
