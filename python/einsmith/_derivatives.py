"""What each function of index programs passes back to its operands.

In a rule, `g` is the gradient of its value `y`, and `a`, `b` and `c` are its operands. As in
PyTorch, a complex function passes back `g` times the conjugate of its derivative. None stands for
an operand that gets nothing.
"""


def _times(derivative: str) -> str:
    return f"{{g}} * conj({derivative})"


def _if_beats(comparison: str) -> str:
    return f"where({{a}} == {{b}}, {{g}} / 2, where({comparison}, {{g}}, 0))"


RULES: dict[str, tuple[str | None, ...]] = {
    "+": ("{g}", "{g}"),
    "-": ("{g}", "-{g}"),
    "/": ("{g} / conj({b})", _times("-{y} / {b}")),
    "**": (
        _times("where({b} == 0, 0, {b} * {a} ** ({b} - 1))"),
        _times("where({a} == 0, 0, {y} * log(where({a} == 0, 1, {a})))"),
    ),
    "max": (_if_beats("{a} > {b}"), _if_beats("{b} > {a}")),
    "min": (_if_beats("{a} < {b}"), _if_beats("{b} < {a}")),
    "scale": (_times("{b}"), "scale(conj({a}), {g})"),
    "where": (None, "where({a}, {g}, 0)", "where({a}, 0, {g})"),
    "conj": ("conj({g})",),
    "abs": ("{g} * where({a} > 0, 1, where({a} < 0, -1, 0 * {g}))",),
    "imag": (None,),
    "relu": ("where({y} > 0, {g}, 0)",),
    "mantissa": ("{g} * 2 ** -exponent({a})",),
    "rcp": (_times("-{y} * {y}"),),
    "exp": (_times("{y}"),),
    "log": ("{g} / conj({a})",),
    "sqrt": ("{g} / conj(2 * {y})",),
    "sin": ("{g} * cos({a})",),
    "cos": ("-{g} * sin({a})",),
    "tan": ("{g} * (1 + {y} * {y})",),
    "asin": ("{g} / sqrt(1 - {a} * {a})",),
    "acos": ("-{g} / sqrt(1 - {a} * {a})",),
    "atan": ("{g} / (1 + {a} * {a})",),
    "sinh": ("{g} * cosh({a})",),
    "cosh": ("{g} * sinh({a})",),
    "tanh": ("{g} * (1 - {y} * {y})",),
    "asinh": ("{g} / sqrt({a} * {a} + 1)",),
    "acosh": ("{g} / sqrt({a} * {a} - 1)",),
    "atanh": ("{g} / (1 - {a} * {a})",),
    "erf": ("{g} * 1.1283791670955126 * exp(-{a} * {a})",),  # 2 / sqrt(pi)
    "sigmoid": ("{g} * {y} * (1 - {y})",),
    "soft_plus": ("{g} * sigmoid({a})",),
    "soft_sign": ("{g} / (1 + abs({a})) ** 2",),
    "swish": ("{g} * sigmoid({a}) * (1 + {a} * sigmoid(-{a}))",),
    "mish": (
        "{g} * (tanh(soft_plus({a})) + {a} * sigmoid({a}) * (1 - tanh(soft_plus({a})) ** 2))",
    ),
    **dict.fromkeys(["ceil", "floor", "exponent"], (None,)),
    **dict.fromkeys(["identity", "real", "f16", "bf16", "f32", "f64", "c64", "c128"], ("{g}",)),
}

# Where the operand is complex.
COMPLEX_RULES: dict[str, tuple[str | None, ...]] = {
    "abs": ("{g} * {a} / where({y} == 0, 1, {y})",),
    "imag": ("{g} * 1j",),
}
