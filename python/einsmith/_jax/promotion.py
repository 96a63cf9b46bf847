"""Gives a traced program JAX's types.

PyTorch's rules are the nearer to JAX's: an integer never widens a float, and an array of no axes
takes the type of one with axes, as a weak scalar does. Where they would narrow a scalar that is not
weak, the program runs by NumPy's rules, and its results are rounded afterwards.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from einsmith._jax.call import canonical, forms_of, is_static, literal, signature
from einsmith._program import Program

FLOAT8 = ("float8_e4m3fn", "float8_e5m2")


def is_weak(array: Any) -> bool:
    return bool(jax.typeof(array).weak_type)


def is_of_kind(value: Any, kind: Any) -> bool:
    return not is_static(value) and bool(jnp.issubdtype(value.dtype, kind))


def is_weak_float(value: Any) -> bool:
    return is_of_kind(value, jnp.inexact) and is_weak(value)


def precision_of(array: Any) -> Any:
    """Its type, or that of each part of a complex number."""
    return jnp.finfo(array.dtype).dtype if is_of_kind(array, jnp.inexact) else array.dtype


def strong_among(values: Sequence[Any], kind: Any) -> list[Any]:
    return [x for x in values if is_of_kind(x, kind) and not is_weak(x)]


def result_type(*types: Any) -> Any:
    """Of arrays or dtypes. JAX promotes no float8 with another float. Here a wider float wins, and
    the two float8 types give float32."""
    strong = [jnp.result_type(x) for x in types if not (isinstance(x, jax.Array) and is_weak(x))]
    floats = {dtype.name for dtype in strong if jnp.issubdtype(dtype, jnp.inexact)}
    if len(floats) < 2 or floats.isdisjoint(FLOAT8):
        return jnp.result_type(*types)
    others = [x for x in types if jnp.result_type(x).name not in FLOAT8]
    return jnp.result_type(*others, *[jnp.float32] * (floats <= set(FLOAT8)))


def promoted(*types: Any) -> Any:
    """The arrays may never meet, so a user's strict promotion has no say."""
    with jax.numpy_dtype_promotion("standard"):
        return result_type(*types)


def without_weak_arrays(values: Sequence[Any]) -> list[Any]:
    """Weak floats with axes take the precision of the other arrays. A weak scalar keeps its own,
    since the program may widen what it meets."""
    strong = [*map(precision_of, strong_among(values, jnp.inexact))]
    return [
        x.astype(promoted(x, *strong)) if strong and is_weak_float(x) and x.ndim else x
        for x in values
    ]


def has_wider_scalar(values: Sequence[Any], kind: Any) -> bool:
    """Whether an array of no axes would widen one of the same kind that has axes."""
    strong = strong_among(values, kind)
    scalars = {precision_of(x) for x in strong if not x.ndim}
    arrays = {precision_of(x) for x in strong if x.ndim}
    return any(promoted(scalar, array) != array for scalar in scalars for array in arrays)


def default_float(values: Sequence[Any], *kinds: Any) -> str | None:
    """As `Program` has it. Only NumPy's rules let an array of no axes widen the others."""
    if any(has_wider_scalar(values, kind) for kind in kinds):
        return None
    return str(jnp.result_type(float).name)


def with_rules(program: Program, values: Sequence[Any]) -> Program:
    return program._replace(default_float=default_float(values, jnp.inexact, jnp.integer))


def rounded(program: Program, values: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Takes back what a weak scalar, or an integer under NumPy's rules, has widened a float by."""
    typed = program._replace(default_float=default_float(values, jnp.inexact))
    numbers = [
        literal(1j if x.dtype.kind == "c" else 1.0) if is_weak_float(x) and not x.ndim else x
        for x in values
    ]
    forms = signature(typed, forms_of(numbers)).results
    return [
        result.astype(canonical(form).dtype) if is_of_kind(result, jnp.inexact) else result
        for result, form in zip(results, forms, strict=True)
    ]
