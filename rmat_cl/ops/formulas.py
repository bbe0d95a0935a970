"""Every elementwise function and its derivatives, as OpenCL C expressions.

Elementwise kernels, the matrix product's epilogue and fused chains all paste these in. Operands are a, b and c;
y is the result and g its gradient. An expression must suit scalars and vectors alike, and let NaN through.
"""

from typing import Literal, NamedTuple


class Formula(NamedTuple):
    value: str
    gradients: tuple[str | None, ...] = ()  # one per operand
    result: Literal["promoted", "float", "bool"] = "promoted"


def _real(value: str, *gradients: str | None) -> Formula:
    return Formula(value, gradients, "float")


def _choice(a_wins: str) -> Formula:
    """Maximum or minimum. A tie shares the gradient, as in PyTorch."""
    tie = "a == b ? 0.5f * g"
    return Formula(f"({a_wins}) | (a != a) ? a : b", (f"{tie} : {a_wins} ? g : 0.0f", f"{tie} : {a_wins} ? 0.0f : g"))


FORMULAS = {
    "copy": Formula("a", ("g",)),
    "add": Formula("a + b", ("g", "g")),
    "add_three": Formula("a + b + c", ("g", "g", "g")),
    "sub": Formula("a - b", ("g", "-g")),
    "mul": Formula("a * b", ("g * b", "g * a")),
    "div": _real("a / b", "g / b", "-g * y / b"),
    "pow": _real("pow(a, b)", "b == 0 ? 0.0f : g * b * pow(a, b - 1)", "(a == 0) & (b >= 0) ? 0.0f : g * y * log(a)"),
    "floor_divide": Formula("FLOOR_DIVIDE(a, b)"),
    "remainder": Formula("REMAINDER(a, b)", ("g", "-g * FLOOR_DIVIDE(a, b)")),
    "maximum": _choice("a > b"),
    "minimum": _choice("a < b"),
    "clamp": Formula(
        "(a > c) | (b > c) ? c : a < b ? b : a",
        ("(a >= b) & (a <= c) ? g : 0.0f", "(a < b) & (b <= c) ? g : 0.0f", "(a > c) | (b > c) ? g : 0.0f"),
    ),
    "where": Formula("a != 0 ? b : c", (None, "a != 0 ? g : 0.0f", "a != 0 ? 0.0f : g")),
    "neg": Formula("-a", ("-g",)),
    "abs": Formula("a < 0 ? -a : a", ("a > 0 ? g : a < 0 ? -g : 0.0f",)),
    "sign": Formula("a > 0 ? (value)1 : a < 0 ? (value)-1 : a", ("0.0f * g",)),
    "square": Formula("a * a", ("2 * a * g",)),
    "sqrt": _real("sqrt(a)", "0.5f * g / y"),
    "rsqrt": _real("rsqrt(a)", "-0.5f * g * y * y * y"),
    "exp": _real("exp(a)", "g * y"),
    "log": _real("log(a)", "g / a"),
    "sin": _real("sin(a)", "g * cos(a)"),
    "cos": _real("cos(a)", "-g * sin(a)"),
    "tanh": _real("fast_tanh(a)", "g * (1 - y * y)"),
    "sigmoid": _real("sigmoid(a)", "g * y * (1 - y)"),
    "relu": _real("a < 0 ? 0.0f : a", "y <= 0 ? 0.0f : g"),
    "leaky_relu": _real("a > 0 ? a : b * a", "y > 0 ? g : b * g", None),  # slopes are never negative
    "silu": _real("a * sigmoid(a)", "g * sigmoid(a) * (1 + a * sigmoid(-a))"),
    "swiglu": _real("a * sigmoid(a) * b", "g * b * sigmoid(a) * (1 + a * sigmoid(-a))", "g * a * sigmoid(a)"),
    "squared_error": _real("(a - b) * (a - b)", "2 * g * (a - b)", "2 * g * (b - a)"),
    "eq": Formula("a == b", result="bool"),
    "ne": Formula("a != b", result="bool"),
    "lt": Formula("a < b", result="bool"),
    "le": Formula("a <= b", result="bool"),
    "gt": Formula("a > b", result="bool"),
    "ge": Formula("a >= b", result="bool"),
    "bitwise_and": Formula("a & b"),
    "bitwise_or": Formula("a | b"),
    "bitwise_not": Formula("~a"),
    "bitwise_left_shift": Formula("a << b"),
    "bitwise_right_shift": Formula("a >> b"),
}
