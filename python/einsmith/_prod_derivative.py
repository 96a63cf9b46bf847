"""The derivative of `prod` by one of its terms: its cofactor, the product of the others."""

from einsmith._outline import Node
from einsmith._promotion import Field
from einsmith._statements import Statements


def _one_if_normal(product: str) -> str:
    """NaN where the product is infinite, 0, or so small that it has lost digits."""
    scaled = f"(abs({product}) * 1e-16)"
    return f"ceil({scaled} / {scaled})"


def quick_cofactor(statements: Statements, node: Node) -> str:
    """A quotient. It is NaN wherever that is not right, which calls for the careful program."""
    product = statements.keep(f"{node.text} * {_one_if_normal(node.text)}")
    return statements.keep(f"{product} / {node.operands[0].atom}")


def careful_cofactor(statements: Statements, node: Node) -> str:
    """Also where terms are 0 or infinite, and where the whole product is out of range."""
    keep, term = statements.keep, node.operands[0].atom

    def of_others(function: str, value: str) -> str:
        whole = statements.reduce(function, node.indices, value)
        return keep(f"{whole} {'-' if function == 'sum' else '/'} {value}")

    nonzero = keep(f"where({term} == 0, 1, {term})")
    is_infinite = keep(f"abs({term}) == inf")
    if node.field == Field.REAL:
        nonzero = keep(f"where({is_infinite}, where({term} > 0, 1, -1), {nonzero})")
    wide = keep(f"{'c128' if node.field == Field.COMPLEX else 'f64'}({nonzero})")
    sign, logarithm = keep(f"{wide} / abs({wide})"), keep(f"log(abs({wide}))")
    by_logarithms = f"{of_others('prod', sign)} * exp({of_others('sum', logarithm)})"
    product = statements.reduce("prod", node.indices, nonzero)
    rest = keep(f"where({_one_if_normal(product)} == 1, {product} / {nonzero}, {by_logarithms})")

    # One or two zeros among the others stay factors, for second and third derivatives. For more,
    # the power is 0 in those too, and NaN in the fourth, where a plain 0 could be wrong.
    zero = keep(f"where({term} == 0, {term}, 0)")
    count, one = of_others("sum", keep(f"i64({term} == 0)")), of_others("sum", zero)
    two = f"({one} * {one} - {of_others('sum', keep(f'{zero} * {zero}'))}) / 2"
    several = f"where({count} == 2, {two}, abs({one}) ** 2.5)"
    zeros = f"where({count} == 0, 1, where({count} == 1, {one}, {several}))"
    finite = keep(f"where({rest} == {rest}, scale({zeros}, {rest}), {rest})")
    infinities = of_others("sum", keep(f"i64({is_infinite})"))
    return keep(f"where({infinities} == 0, {finite}, {finite} * inf)")
