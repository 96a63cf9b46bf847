"""What each function of index programs passes back to its operands.

In a rule, `g` is the gradient of its value `y`, and `a`, `b` and `c` are its operands. As in
PyTorch, a complex function passes back `g` times the conjugate of its derivative. A derivative is
bracketed and applied to `g` last, so that only the gradient itself can leave the range.
"""

from typing import NamedTuple

from einsmith._outline import Node
from einsmith._promotion import Field


class Rule(NamedTuple):
    passes: str
    chosen: str | None = None  # where this is false, the operand takes no part in the value
    # For `scale`: `passes` is already 0 where the operand is not chosen, and must keep its own
    # derivative there, since the operand comes back as soon as the factor leaves 0.
    is_soft: bool = False

    def reads(self, name: str) -> bool:
        return f"{{{name}}}" in self.passes + (self.chosen or "")


def _times(derivative: str, chosen: str | None = None) -> Rule:
    return Rule(f"{{g}} * conj(({derivative}))", chosen)


def _over(divisor: str) -> Rule:
    return Rule(f"{{g}} / conj(({divisor}))")


def one_or_nan(value: str) -> str:
    """NaN where the value is. `floor` passes that on, and has no derivative of its own."""
    return f"where({value} == {value}, 1, floor({value}))"


def _if_wins(own: str, comparison: str) -> Rule:
    share = f"where({{a}} == {{b}}, 0.5, {one_or_nan(own)})"
    return _times(share, f"({comparison}) + ({own} != {own})")


SAME, NEGATED = Rule("{g}"), Rule("-{g}")

# None stands for an operand that gets nothing. `*` is no entry: see `Reverser.through_product`.
RULES: dict[str, tuple[Rule | None, ...]] = {
    "+": (SAME, SAME),
    "-": (SAME, NEGATED),
    "neg": (NEGATED,),
    "/": (_over("{b}"), _times("-{y} / {b}")),
    "**": (
        _times("scale({b}, {a} ** ({b} - 1))"),
        # `where(1, a, y)` is `a` in the type of `y`.
        _times("where(({a} == 0) * (real({b}) >= 0), 0, {y} * log(where(1, {a}, {y})))"),
    ),
    "max": (_if_wins("{a}", "{a} >= {b}"), _if_wins("{b}", "{b} >= {a}")),
    "min": (_if_wins("{a}", "{a} <= {b}"), _if_wins("{b}", "{b} <= {a}")),
    "scale": (
        _times("{b}", "bool({a}) + (abs({b}) < inf)"),
        Rule("scale(conj({a}), {g})", "bool({a})", is_soft=True),
    ),
    "where": (None, Rule("{g}", "bool({a})"), Rule("{g}", "bool({a}) == bool(0)")),
    "relu": (_times("where({y} > 0, 1, floor({y}))", "{y} != 0"),),
    "abs": (_times("where({a} > 0, 1, where({a} < 0, -1, floor({a})))"),),
    "conj": (Rule("conj({g})"),),
    "mantissa": (_times("2 ** -exponent({a})"),),
    "rcp": (_times("-{y} * {y}"),),
    "exp": (_times("{y}"),),
    "log": (_over("{a}"),),
    "sqrt": (_over("2 * {y}"),),
    "sin": (_times("cos({a})"),),
    "cos": (_times("-sin({a})"),),
    "tan": (_times("1 + {y} * {y}"),),
    "asin": (_over("sqrt((1 - {a}) * (1 + {a}))"),),
    "acos": (_over("-sqrt((1 - {a}) * (1 + {a}))"),),
    "atan": (_over("1 + {a} * {a}"),),
    "sinh": (_times("cosh({a})"),),
    "cosh": (_times("sinh({a})"),),
    "tanh": (_times("1 - {y} * {y}"),),
    "asinh": (_over("where(abs({a}) > 1e9, abs({a}), sqrt({a} * {a} + 1))"),),
    "acosh": (_over("sqrt({a} - 1) * sqrt({a} + 1)"),),
    "atanh": (_over("(1 - {a}) * (1 + {a})"),),
    "erf": (_times("1.1283791670955126 * exp(-{a} * {a})"),),  # 2 / sqrt(pi)
    "sigmoid": (_times("{y} * (1 - {y})"),),
    "soft_plus": (_times("sigmoid({a})"),),
    "soft_sign": (_over("(1 + abs({a})) ** 2"),),
    "swish": (_times("sigmoid({a}) * (1 + {a} * sigmoid(-{a}))"),),
    "mish": (
        _times("tanh(soft_plus({a})) + {a} * sigmoid({a}) * (1 - tanh(soft_plus({a})) ** 2)"),
    ),
    **dict.fromkeys(["imag", "ceil", "floor", "exponent"], (None,)),
    **dict.fromkeys(["identity", "real", "f16", "bf16", "f32", "f64", "c64", "c128"], (SAME,)),
}

# Where the operand is complex.
COMPLEX_RULES: dict[str, tuple[Rule | None, ...]] = {
    "abs": (Rule("{g} * ({a} / where({a} == 0, 1, abs({a})))"),),
    "imag": (Rule("{g} * 1j"),),
}


def rules_of(node: Node) -> tuple[Rule | None, ...]:
    first, last = node.operands[0], node.operands[-1]
    if node.name == "**" and (last.field == Field.EXACT or not last.tensors):
        # The test costs nothing for a literal exponent, and a whole one stays a plain product.
        return _times("where({b} == 0, 0, {b} * {a} ** ({b} - 1))"), None
    if first.field == Field.COMPLEX and node.name in COMPLEX_RULES:
        return COMPLEX_RULES[node.name]
    return RULES[node.name]
