"""The rules, as in rules.py, for the ops behind layers: products, attention and the like."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..launch.fft import Transform
from ..launch.recurrent import Cell
from ..launch.resampling import Taps
from ..launch.rotary import Positions
from ..ops.convolution import as_size, padding_sides
from ..tensor import float32, int64
from . import formulas
from .axis_rules import extreme
from .graph import ExportError, Value, cat, where
from .rules import Result, refuse_dropout, refuse_generation, rule

# Each cell's operator, the order in which that wants the gates, and its attributes.
CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "rnn_tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "rnn_relu": ("RNN", [0], {"activations": ["Relu"]}),
}


def _activated(y: Value, activation: str | None, slope: float) -> Value:
    return formulas.elementwise(activation, [y, slope], float32) if activation else y


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@rule("linear")
def _linear(
    out: Result, x: Value, weight: Value, bias: Value | None, activation: Any, slope: float
) -> Value:
    return _activated(_affine(x @ weight.permute(1, 0), None, bias), activation, slope)


@rule("bmm")
def _bmm(out: Result, a: Value, b: Value) -> Value:
    return a @ b


@rule("gram_linear")
def _gram_linear(
    out: Result, x: Value, weights: Sequence[Value], biases: Sequence[Value]
) -> list[Value]:
    pairs = zip(weights, biases, strict=True)
    return [x @ (weight @ x).permute(0, 2, 1) + bias for weight, bias in pairs]


@rule("glu")
def _glu(out: Result, x: Value, dim: int) -> Value:
    half = out.shape[dim]
    halves = [x.slice(dim, slice(start, start + half)) for start in (0, half)]
    return formulas.elementwise("glu", [*halves], float32)


@rule("softmax")
def _softmax(out: Result, x: Value, dim: int, log: bool) -> Value:
    return x.op("LogSoftmax" if log else "Softmax", axis=dim)


@rule("normalize_rows")
def _normalize_rows(
    out: Result, x: Value, weight: Value | None, bias: Value | None, eps: float, centered: bool
) -> Value:
    if centered:
        x = x - x.reduce("Mean", [-1], keepdim=True)
    rstd = 1 / ((x * x).reduce("Mean", [-1], keepdim=True) + eps).op("Sqrt")
    return _affine(x * rstd, weight, bias)


@rule("group_norm")
def _group_norm(
    out: Result, x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float
) -> Value:
    rows = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    y = _normalize_rows(out, rows, None, None, eps, centered=True).reshape(*x.shape)
    per_channel = x.shape[1], *[1] * (len(x.shape) - 2)
    return _affine(
        y, *(None if one is None else one.reshape(*per_channel) for one in (weight, bias))
    )


@rule("batch_norm")
def _batch_norm(
    out: Result,
    x: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Value:
    if training and running_mean is not None:
        raise ExportError("in training it changes its running statistics")
    others = [0, *range(2, len(x.shape))]
    mean, variance, weight, bias = (
        None if vector is None else vector.reshape(-1, *[1] * (len(x.shape) - 2))
        for vector in (running_mean, running_var, weight, bias)
    )
    x = x - (x.reduce("Mean", others, keepdim=True) if mean is None else mean)
    if variance is None:
        variance = (x * x).reduce("Mean", others, keepdim=True)
    return _affine(x / (variance + eps).op("Sqrt"), weight, bias)


@rule("conv1d")
def _conv1d(
    out: Result,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    activation: Any,
    slope: float,
) -> Value:
    dilation = as_size(dilation, "dilation")
    y = (x if len(x.shape) == 3 else x[None]).op(
        "Conv",
        weight,
        *([] if bias is None else [bias]),
        strides=[as_size(stride, "stride")],
        pads=list(padding_sides(padding, dilation * (weight.shape[2] - 1))),
        dilations=[dilation],
        group=groups,
    )
    return _activated(y if len(x.shape) == 3 else y[0], activation, slope)


@rule("pool")
def _pool(
    out: Result, x: Value, largest: bool, windows: int, size: int, step: int, padding: int
) -> Value:
    length = x.shape[-1]
    number = np.arange(windows)[:, None]
    if size:
        starts = number * step - padding
        ends = starts + size
    else:  # adaptive
        starts = number * length // windows
        ends = np.ceil((number + 1) * length / windows).astype(int64)
    places = starts + np.arange((ends - starts).max())
    ends_inside = np.minimum(ends, length)
    if largest:  # a repeated element changes no maximum
        return extreme("Max", x.take(places.clip(0, ends_inside - 1), -1), [-1], keepdim=False)
    taps = Taps(length, np.where(places < ends, places, -1), 1 / (ends - starts))
    return _resample(out, x, len(x.shape) - 1, taps)


@rule("resample")
def _resample(out: Result, x: Value, dim: int, taps: Taps) -> Value:
    def table(values: Any) -> Any:
        trailing = [1] * (len(x.shape) - dim - 1)
        return np.broadcast_to(values, taps.sources.shape).reshape(*taps.sources.shape, *trailing)

    terms = x.take(taps.sources.clip(0, taps.size - 1), dim)
    is_inside = (taps.sources >= 0) & (taps.sources < taps.size)
    if not is_inside.all():
        terms = where(out.graph.constant(table(is_inside)), terms, 0)
    if not np.all(taps.weights == 1):
        terms = terms * table(taps.weights)
    return terms.reduce("Sum", [dim + 1])


@rule("recurrence")
def _recurrence(
    out: Result,
    cell: Cell,
    projected: Value,
    start: Value | None,
    memory: Value | None,
    weight: Value,
    bias: Value | None,
    time_axis: int,
    reverse: bool,
) -> list[Value]:
    operator, gates, attributes = CELLS[cell.name]
    width, hidden = weight.shape
    order = np.arange(width).reshape(-1, hidden)[gates].ravel()
    time_first = time_axis, 1 - time_axis, 2
    # The operator projects its input itself, so it is given the identity to do that with.
    identity = out.graph.constant(order)[:, None].eq(out.graph.arange(width)).astype(float32)
    biases = None if bias is None else cat([bias.like(np.zeros(width)), bias.take(order)])
    rest = [identity, weight.take(order), biases, None, start, memory][: 4 + len(out.shapes)]
    states, *last = out.graph.add(
        operator,
        [projected.permute(*time_first), *(None if x is None else x[None] for x in rest)],
        [float32] * (1 + len(out.shapes)),
        hidden_size=hidden,
        direction="reverse" if reverse else "forward",
        **attributes,
    )
    return [states[:, 0].permute(*time_first), *(cells[0] for cells in last[1:])]


@rule("dft")
def _dft(out: Result, parts: Sequence[Value], dim: int, transform: Transform) -> list[Value]:
    """As a matrix product, which serves every length and every kind of transform."""
    n, source, target, inverse, scale = transform
    graph = out.graph
    rows = graph.arange(source.length)[:, None]
    turns = rows * graph.arange(target.length) % n
    counts = 2 - (2 * rows % n).eq(0).astype(float32) if source.mirrored else 1
    roots = scale * np.exp((2j if inverse else -2j) * np.pi * np.arange(n) / n).round(14)
    cosine, sine = (
        graph.constant(x, float32).take(turns) * counts for x in (roots.real, roots.imag)
    )
    axes = list(range(len(out.shape)))
    axes[dim], axes[-1] = axes[-1], axes[dim]
    real, *imag = (part.permute(*axes) for part in parts)
    results = [real @ cosine, real @ sine]
    if imag:
        results = [results[0] - imag[0] @ sine, results[1] + imag[0] @ cosine]
    return [y.permute(*axes) for y in results[: target.parts]]


@rule("rope")
def _rope(out: Result, x: Value, frequencies: Value, positions: Positions) -> Value:
    refuse_generation(positions.step, positions.fork)
    places = (positions.first + out.graph.arange(x.shape[1])).astype(float32)
    angles = places[:, None, None] * frequencies
    cosine = angles.op("Cos")
    sine = angles.op("Sin")
    a = x.slice(3, slice(frequencies.shape[0]))
    b = x.slice(3, slice(frequencies.shape[0], None))
    return cat([a * cosine - b * sine, b * cosine + a * sine], 3)


def _scores(q: Value, k: Value) -> Value:
    """[batch, heads, queries, keys], from two of [batch, tokens, heads, dim]."""
    return q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1)


def _mixed(weights: Value, v: Value) -> Value:
    return (weights @ v.permute(0, 2, 1, 3)).permute(0, 2, 1, 3)


@rule("attention")
def _attention(
    out: Result,
    q: Value,
    k: Value,
    v: Value,
    causal: bool,
    key_bias: Value | None,
    dropout_p: float,
    scale: float | None,
    fork: object,
) -> Value:
    refuse_dropout(dropout_p)
    refuse_generation(fork)
    scores = _scores(q, k) * (q.shape[3] ** -0.5 if scale is None else scale)
    if key_bias is not None:
        scores = scores + key_bias[:, None, None]
    if causal:
        is_visible = out.graph.arange(k.shape[1]) <= out.graph.arange(q.shape[1])[:, None]
        scores = where(is_visible, scores, -math.inf)
    weights = scores.op("Softmax", axis=-1)
    if key_bias is not None:
        weights = where(scores.reduce("Max", [-1], keepdim=True).eq(-math.inf), 0, weights)
    return _mixed(weights, v)


@rule("relative_attention")
def _relative_attention(
    out: Result, q: Value, k: Value, v: Value, bk: Value, bv: Value, gc: Value, gp: Value
) -> Value:
    own = (k * bk).reduce("Sum", [3], keepdim=True).permute(0, 2, 3, 1)
    scores = (_scores(q + gc, k) + _scores(q + gp, bk) + own) * q.shape[3] ** -0.5
    return _mixed(scores.op("Softmax", axis=-1), v + bv)


@rule("cross_entropy")
def _cross_entropy(
    out: Result,
    logits: Value,
    target: Value,
    weight: Value | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> Value:
    is_counted = ~target.eq(ignore_index)
    ids = where(is_counted, target, 0)
    weights = logits.like(np.ones(logits.shape[-1])) if weight is None else weight
    terms = -logits.op("LogSoftmax", axis=-1) * weights
    losses = terms.op("GatherElements", ids.reshape(*target.shape, 1), axis=-1).take(0, -1)
    if label_smoothing:
        losses = losses + label_smoothing * (terms.reduce("Mean", [-1]) - losses)
    losses = where(is_counted, losses, 0)
    if reduction == "none":
        return losses
    axes = range(len(target.shape))
    total = losses.reduce("Sum", axes)
    if reduction == "sum":
        return total
    return total / where(is_counted, weights.take(ids), 0).reduce("Sum", axes)
