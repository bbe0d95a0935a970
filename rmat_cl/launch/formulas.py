"""Every elementwise function and its derivatives, as OpenCL C expressions.

Elementwise kernels, the GEMM epilogue and fused chains all paste these in. Operands are a to d;
y is the result and g its gradient. An expression must suit scalars and vectors alike, and let NaN
through.
"""

from typing import Literal, NamedTuple

OPERANDS = "abcd"


class Check(NamedTuple):
    """Operands that have no answer, and the fault of include/faults.cl that they report."""

    is_invalid: str
    fault: str


class Formula(NamedTuple):
    """A function. Its result has the operands' promoted type, or is always float or bool."""

    value: str
    gradients: tuple[str | None, ...] = ()  # one per operand
    result: Literal["promoted", "float", "bool"] = "promoted"
    check: Check | None = None


def _real(value: str, *gradients: str | None, check: Check | None = None) -> Formula:
    return Formula(value, gradients, "float", check)


def _outside_unit_interval(*letters: str) -> Check:
    tests = [f"({letter} < 0) | ({letter} > 1)" for letter in letters]
    return Check(" | ".join(tests), "NOT_A_PROBABILITY")


def _choice(a_wins: str) -> Formula:
    """Maximum or minimum. A tie shares the gradient, as in PyTorch."""
    tie = "a == b ? 0.5f * g"
    return Formula(
        f"({a_wins}) | (a != a) ? a : b",
        (f"{tie} : {a_wins} ? g : 0.0f", f"{tie} : {a_wins} ? 0.0f : g"),
    )


# This equals (1 + tanh(√(2/π)·(a + 0.044715·a³))) / 2.
_GELU_GATE = "sigmoid(a * (1.59576912f + 0.0713548163f * a * a))"
_LOG = "LARGER(log(a), (real)-100)"
_LOG_REST = "LARGER(log1p(-a), (real)-100)"
_LOG2_BASE = "log2(a == -INFINITY ? INFINITY : a)"
_PER_RADIUS2 = "((a == 0) & (b == 0) ? 0.0f : 1 / (a * a + b * b))"
_MISH_GATE = "fast_tanh(softplus(a))"
_CLIPPED = "(a - b > c ? c : a - b < -c ? -c : a - b)"
_ANGLE_SLOPE = "(a == 0) & (b == 0) ? 0.0f : g * ({} / hypot(a, b)) / hypot(a, b)"

FORMULAS = {
    "copy": Formula("a", ("g",)),
    "add": Formula("a + b", ("g", "g")),
    "sub": Formula("a - b", ("g", "-g")),
    "mul": Formula("a * b", ("g * b", "g * a")),
    "div": _real("a / b", "g / b", "-g * y / b"),
    "pow": _real(
        "pow(a, b)",
        "b == 0 ? 0.0f : g * b * pow(a, b - 1)",
        "(a == 0) & (b >= 0) ? 0.0f : g * y * log(a)",
    ),
    # For a b that is not whole.
    "small_power": _real(f"exp2(b * {_LOG2_BASE})", f"g * b * exp2((b - 1) * {_LOG2_BASE})", None),
    # Of the complex number a + bi. At zero their gradients are zero, as in PyTorch.
    "modulus": _real("hypot(a, b)", "y == 0 ? 0.0f : g * (a / y)", "y == 0 ? 0.0f : g * (b / y)"),
    "angle": _real("atan2(b, a)", _ANGLE_SLOPE.format("-b"), _ANGLE_SLOPE.format("a")),
    "floor_divide": Formula("FLOOR_DIVIDE(a, b)"),
    "remainder": Formula("REMAINDER(a, b)", ("g", "-g * FLOOR_DIVIDE(a, b)")),
    "fmod": Formula("fast_fmod(a, b)", ("g", "-g * trunc(a / b)")),
    "xlogy": _real(
        "(a == 0) & (b == b) ? 0.0f : a * log(b)",
        "(a == 0) & (b <= 0) ? 0.0f : g * log(b)",
        "g * a / b",
    ),
    "logaddexp": _real(
        "LARGER(a, b) + softplus(a == b ? 0.0f : -fabs(a - b))",
        "g * sigmoid(a - b)",
        "g * sigmoid(b - a)",
    ),
    "maximum": _choice("a > b"),
    "minimum": _choice("a < b"),
    "clamp": Formula(
        "SMALLER(LARGER(a, b), c)",
        (
            "(a >= b) & (a <= c) ? g : 0.0f",
            "(a < b) & (b <= c) ? g : 0.0f",
            "(a > c) | (b > c) ? g : 0.0f",
        ),
    ),
    "where": Formula("a != 0 ? b : c", (None, "a != 0 ? g : 0.0f", "a != 0 ? 0.0f : g")),
    "neg": Formula("-a", ("-g",)),
    "abs": Formula("fabs(a)", ("a > 0 ? g : a < 0 ? -g : 0.0f",)),
    "sign": Formula("a > 0 ? (value)1 : a < 0 ? (value)-1 : a", ("0.0f * g",)),
    "square": Formula("a * a", ("2 * a * g",)),
    "cube": Formula("a * a * a", ("3 * a * a * g",)),
    "sqrt": _real("sqrt(a)", "0.5f * g / y"),
    "rsqrt": _real("rsqrt(a)", "-0.5f * g * y * y * y"),
    # The root of a sum of squares, which has a corner at zero.
    "root": _real("sqrt(a)", "y == 0 ? 0.0f : 0.5f * g / y"),
    "reciprocal": _real("1 / a", "-g * y * y"),
    "floor": _real("floor(a)", "0.0f * g"),
    "ceil": _real("ceil(a)", "0.0f * g"),
    "round": _real("rint(a)", "0.0f * g"),
    "trunc": _real("trunc(a)", "0.0f * g"),
    "lerp": _real(
        "fabs(c) < 0.5f ? a + c * (b - a) : b - (1 - c) * (b - a)",
        "g * (1 - c)",
        "g * c",
        "g * (b - a)",
    ),
    "nan_to_num": _real(
        "a != a ? b : a > MAXFLOAT ? c : a < -MAXFLOAT ? d : a",
        "fabs(a) <= MAXFLOAT ? g : 0.0f",
        None,
        None,
        None,
    ),
    "number_or_zero": _real("a != a ? 0.0f : a", "a != a ? 0.0f : g"),
    "is_number": _real("a != a ? (real)0 : (real)1"),
    "exp": _real("exp(a)", "g * y"),
    "exp2": _real("exp2(a)", "g * y * M_LN2_F"),
    "log": _real("log(a)", "g / a"),
    "expm1": _real("expm1(a)", "g * exp(a)"),
    "log1p": _real("log1p(a)", "g / (1 + a)"),
    "log2": _real("log2(a)", "g * M_LOG2E_F / a"),
    "log10": _real("log10(a)", "g * M_LOG10E_F / a"),
    "erf": _real("erf(a)", "g * M_2_SQRTPI_F * fast_exp(-a * a)"),
    "tan": _real("tangent(a)", "g * (1 + y * y)"),
    "atan": _real("atan(a)", "g / (1 + a * a)"),
    "asin": _real("asin(a)", "g * rsqrt((1 - a) * (1 + a))"),
    "acos": _real("acos(a)", "-g * rsqrt((1 - a) * (1 + a))"),
    "atan2": _real("atan2(a, b)", f"g * b * {_PER_RADIUS2}", f"-g * a * {_PER_RADIUS2}"),
    "sinh": _real("sinh(a)", "g * cosh(a)"),
    "cosh": _real("cosh(a)", "g * sinh(a)"),
    "asinh": _real("asinh(a)", "g * rsqrt(a * a + 1)"),
    "acosh": _real("acosh(a)", "g * rsqrt((a - 1) * (a + 1))"),
    "atanh": _real("atanh(a)", "g / ((1 - a) * (1 + a))"),
    "erfc": _real("erfc(a)", "-g * M_2_SQRTPI_F * fast_exp(-a * a)"),
    "logit": _real("log(a / (1 - a))", "(a < 0) | (a > 1) ? NAN : g / (a * (1 - a))"),
    "erfinv": _real("inverse_erf(a)", "g * exp(y * y) / M_2_SQRTPI_F"),
    "lgamma": _real("log_gamma(a)", "g * digamma(a)"),
    "sin": _real("sine(a)", "g * cosine(a)"),
    "sinc": _real(  # sin(a) / a
        "a == 0 ? 1.0f : sine(a) / a",
        "fabs(a) < 0.3f ? g * a * (a * a * (1.0f / 30 - a * a / 840) - 1.0f / 3)"
        " : g * (cosine(a) - y) / a",
    ),
    "cos": _real("cosine(a)", "-g * sine(a)"),
    "tanh": _real("fast_tanh(a)", "g * (1 - y * y)"),
    "sigmoid": _real("sigmoid(a)", "g * y * (1 - y)"),
    "relu": _real("a < 0 ? 0.0f : a", "y <= 0 ? 0.0f : g"),
    "leaky_relu": _real("a > 0 ? a : b * a", "y > 0 ? g : b * g", None),  # b is never negative
    "silu": _real("a * sigmoid(a)", "g * sigmoid(a) * (1 + a * sigmoid(-a))"),
    "gelu": _real("a * normal_below(a)", "g * (normal_below(a) + a * normal_density(a))"),
    "gelu_tanh": _real(
        f"a * {_GELU_GATE}",
        f"g * {_GELU_GATE} * (1 + a * (1 - {_GELU_GATE}) * (1.59576912f + 0.214064449f * a * a))",
    ),
    "elu": _real("a > 0 ? a : b * fast_expm1(a)", "a > 0 ? g : g * b * fast_exp(a)", None),
    "softplus": _real("a * b > 20 ? a : softplus(a * b) / b", "g * sigmoid(a * b)", None),
    "hardtanh": _real("SMALLER(LARGER(a, b), c)", "(a <= b) | (a >= c) ? 0.0f : g", None, None),
    "softshrink": _real("fabs(a) <= b ? 0.0f : a > 0 ? a - b : a + b", "y == 0 ? 0.0f : g", None),
    "mish": _real(
        f"a * {_MISH_GATE}",
        f"g * ({_MISH_GATE} + a * sigmoid(a) * (1 - {_MISH_GATE} * {_MISH_GATE}))",
    ),
    "hardsigmoid": _real(
        "SMALLER(LARGER(a + 3, (real)0), (real)6) * (1.0f / 6)",
        "(a > -3) & (a < 3) ? g * (1.0f / 6) : 0.0f",
    ),
    "hardswish": _real(
        "a * (SMALLER(LARGER(a + 3, (real)0), (real)6) * (1.0f / 6))",
        "a <= -3 ? 0.0f : a < 3 ? g * (a * (1.0f / 3) + 0.5f) : g",
    ),
    "glu": _real("a * sigmoid(b)", "g * sigmoid(b)", "g * a * sigmoid(b) * sigmoid(-b)"),
    "hardshrink": _real("fabs(a) <= b ? 0.0f : a", "y == 0 ? 0.0f : g", None),
    "threshold": _real("a <= b ? c : a", "a <= b ? 0.0f : g", None, None),
    "scaled_elu": _real(  # b·a above zero, and c·(exp(d·a) - 1) below
        "a > 0 ? b * a : c * fast_expm1(d * a)",
        "a > 0 ? g * b : g * c * d * fast_exp(d * a)",
        None,
        None,
        None,
    ),
    "prelu": _real("a > 0 ? a : b * a", "a > 0 ? g : b * g", "a > 0 ? 0.0f : g * a"),
    "logsigmoid": _real("-softplus(-a)", "g * sigmoid(-a)"),
    "swiglu": _real(
        "a * sigmoid(a) * b", "g * b * sigmoid(a) * (1 + a * sigmoid(-a))", "g * a * sigmoid(a)"
    ),
    "squared_error": _real("(a - b) * (a - b)", "2 * g * (a - b)", "2 * g * (b - a)"),
    # In the losses, a is the prediction and b the target.
    "absolute_error": _real(
        "fabs(a - b)", "a == b ? 0.0f : a > b ? g : -g", "a == b ? 0.0f : a > b ? -g : g"
    ),
    "huber": _real(
        f"{_CLIPPED} * (a - b - 0.5f * {_CLIPPED})", f"g * {_CLIPPED}", f"-g * {_CLIPPED}", None
    ),
    "pinball": _real(
        "(b - a) * (a > b ? c - 1 : c)", "g * (a > b ? 1 - c : -c)", "g * (a > b ? c - 1 : c)", None
    ),
    "binary_cross_entropy": _real(
        f"-b * {_LOG} - (1 - b) * {_LOG_REST}",
        "g * (a - b) / LARGER(a * (1 - a), (real)1e-12f)",
        f"g * ({_LOG_REST} - {_LOG})",
        check=_outside_unit_interval("a", "b"),
    ),
    "logistic": _real(  # c weighs the positive class
        "(a > 0 ? (1 - b) * a : -c * b * a) + (1 - b + c * b) * softplus(-fabs(a))",
        "g * ((1 - b) * sigmoid(a) - c * b * sigmoid(-a))",
        "g * (c * softplus(-a) - softplus(a))",
        "g * b * softplus(-a)",
    ),
    "bernoulli": _real("a < b ? (real)1 : (real)0", check=_outside_unit_interval("b")),
    "isnan": Formula("a != a", result="bool"),
    "isinf": Formula("fabs((float)a) == INFINITY", result="bool"),
    "isfinite": Formula("fabs((float)a) < INFINITY", result="bool"),
    "logical_and": Formula("(a != 0) & (b != 0)", result="bool"),
    "logical_or": Formula("(a != 0) | (b != 0)", result="bool"),
    "logical_not": Formula("a == 0", result="bool"),
    "eq": Formula("a == b", result="bool"),
    "ne": Formula("a != b", result="bool"),
    "lt": Formula("a < b", result="bool"),
    "le": Formula("a <= b", result="bool"),
    "gt": Formula("a > b", result="bool"),
    "ge": Formula("a >= b", result="bool"),
    "bitwise_and": Formula("a & b"),
    "bitwise_or": Formula("a | b"),
    "bitwise_xor": Formula("a ^ b"),
    "bitwise_not": Formula("~a"),
    "bitwise_left_shift": Formula("IS_SHIFT(b) ? a << b : 0"),
    "bitwise_right_shift": Formula("IS_SHIFT(b) ? a >> b : a < 0 ? -1 : 0"),
}
FORMULAS["checked_logistic"] = FORMULAS["logistic"]._replace(check=_outside_unit_interval("b"))

# These stand in where the operands are integers.
_ZERO_DIVISOR = Check("b == 0", "ZERO_DIVISOR")
INTEGER_FORMULAS = {
    "pow": Formula("integer_power(a, b)", check=Check("b < 0", "NEGATIVE_POWER")),
    "floor_divide": FORMULAS["floor_divide"]._replace(check=_ZERO_DIVISOR),
    "remainder": FORMULAS["remainder"]._replace(check=_ZERO_DIVISOR),
    "fmod": Formula("b == 0 || b == -1 ? 0 : a % b", check=_ZERO_DIVISOR),
    "abs": Formula("a < 0 ? -a : a"),
    "relu": Formula("a < 0 ? 0 : a"),
}
