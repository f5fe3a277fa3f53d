"""Work out the equations that a sentence writes out, such as "8 x $18 x 12 = $1,728"."""

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halluguard.values.compare import leeway
from halluguard.values.quantity import Quantity

_WORDS = r"(?:/[a-z]+)?(?: [A-Za-z]+){0,3}?"
_LINK = re.compile(rf"{_WORDS} ?(?P<close>\)?) ?(?P<sign>[-+−–×x*/÷=≈]) ?(?P<open>\(?)(?:about |~)?")
_SIGNS = str.maketrans("−–×x÷", "--**/")
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_LONGEST = 20  # operands


class Equation(NamedTuple):
    operands: Sequence[Quantity]
    result: Quantity
    left: str  # as written
    value: float  # of the left side
    holds: bool
    certain: bool  # no percentage or change of unit leaves room for another reading


def find_equations(text: str, quantities: Sequence[Quantity]) -> Iterator[Equation]:
    """Each run of values that are joined by signs, and end in "=" and a result."""
    first, expression = 0, ""
    for n, quantity in enumerate(quantities):
        link = _LINK.fullmatch(text, quantities[n - 1].end, quantity.start) if n else None
        number = f"({quantity.value / (100 if quantity.kind == 'percent' else 1)!r})"
        if link and link["sign"] not in "=≈" and n - first < _LONGEST:
            expression += link["close"] + link["sign"].translate(_SIGNS) + link["open"] + number
            continue
        follows = n + 1 < len(quantities) and _LINK.fullmatch(text, quantity.end, quantities[n + 1].start)
        if link and n - first > 1 and not (follows and follows["sign"] not in "=≈"):
            yield from _equation(text, quantities[first:n], quantity, expression + link["close"])
        first, expression = n, number


def _equation(
    text: str, operands: Sequence[Quantity], result: Quantity, expression: str
) -> Iterator[Equation]:
    if any(quantity.readings for quantity in (*operands, result)):
        return
    opening = "(" * (expression.count(")") - expression.count("("))
    try:
        value = _evaluate(ast.parse(opening + expression, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return
    low, high = leeway(result)
    slack = result.place / 2 + 1e-9 + 0.03 * abs(value) * ("≈" in text[operands[-1].end : result.start])
    scaled = [100 * value, value] if result.kind == "percent" else [value]
    holds = any(low - slack <= each <= high + slack for each in scaled)
    units = {quantity.unit for quantity in (*operands, result) if quantity.unit}
    certain = len({unit.dimension for unit in units}) == len(units) and all(
        q.kind != "percent" for q in operands
    )
    left = opening + text[operands[0].start : operands[-1].end]
    yield Equation(operands, result, left, scaled[0], holds, certain)


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(float(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_evaluate(left), _evaluate(right))
    raise ValueError
