"""The distributions that forecasts and trading policies use, under PyTorch's names.

Parameters are tensors or numbers, and broadcast. They are not read back to be checked, so a
negative scale gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .autograd import no_grad
from .launch.elementwise import broadcast_shapes
from .linalg import cholesky, inv, solve_triangular
from .namespaces import namespace
from .ops import activations, random
from .ops.copying import empty, eye, full
from .ops.rows import FLOAT32_EPS
from .ops.views import broadcast_tensors
from .tensor import Shape, Tensor

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "Laplace",
    "MixtureSameFamily",
    "MultivariateNormal",
    "Normal",
    "StudentT",
    "kl_divergence",
]
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _broadcast(*parameters: Tensor | float) -> tuple[Tensor, ...]:
    device = next((x.device for x in parameters if isinstance(x, Tensor)), None)
    return broadcast_tensors(
        *(x if isinstance(x, Tensor) else full((), float(x), device=device) for x in parameters)
    )


class Distribution:
    """A batch of distributions. A draw is shaped [*sample_shape, *batch_shape, *event_shape]."""

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: object = None
    ) -> None:
        self.batch_shape = batch_shape
        self.event_shape = event_shape

    def rsample(self, sample_shape: Sequence[int] = ()) -> Any:
        """A draw through which gradients reach the parameters."""
        raise NotImplementedError(f"a draw from a {type(self).__name__} has no gradient")

    def sample(self, sample_shape: Sequence[int] = ()) -> Any:
        """A draw."""
        with no_grad():
            return self.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of the density, or of the probability, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} must define log_prob()")


class _Shifted(Distribution):
    """loc + scale · a standard draw."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: object = None
    ) -> None:
        self.loc, self.scale = _broadcast(loc, scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc

    def _uniform(self, sample_shape: Sequence[int]) -> Tensor:
        """In (0, 1]."""
        return 1 - random.rand((*sample_shape, *self.batch_shape), device=self.loc.device)


class Normal(_Shifted):
    """The normal distribution with the mean `loc` and the standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        return self.loc + self.scale * random.randn(shape, device=self.loc.device)

    def log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) / self.scale).square() / 2 - self.scale.log() - _LOG_ROOT_TWO_PI

    def cdf(self, value: Tensor) -> Tensor:
        return ((self.loc - value) / self.scale / math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)


class Laplace(_Shifted):
    """The density exp(-|x - loc| / scale) / (2·scale)."""

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        ratio = self._uniform(sample_shape) / self._uniform(sample_shape)
        return self.loc + self.scale * ratio.log()

    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()


class StudentT(_Shifted):
    """Student's t with `df` degrees of freedom, stretched by `scale` and moved to `loc`."""

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: object = None,
    ) -> None:
        self.df, *shifts = _broadcast(df, loc, scale)
        super().__init__(*shifts)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Bailey's polar method (1994), which needs no rejection."""
        growth = -2 * self._uniform(sample_shape).clamp(max=1 - FLOAT32_EPS).log() / self.df
        angle = 2 * math.pi * self._uniform(sample_shape)
        return self.loc + self.scale * (self.df * growth.expm1()).sqrt() * angle.cos()

    def log_prob(self, value: Tensor) -> Tensor:
        df = self.df
        constant = ((df + 1) / 2).lgamma() - (df / 2).lgamma() - (math.pi * df).log() / 2
        distance = ((value - self.loc) / self.scale).square()
        return constant - self.scale.log() - (df + 1) / 2 * (distance / df).log1p()


class MultivariateNormal(Distribution):
    """The normal distribution of vectors.

    Args:
        loc: The means, [..., n].
        covariance_matrix: [..., n, n]; or else one of the next two.
        precision_matrix: Its inverse.
        scale_tril: Its lower Cholesky factor.
        validate_args: Changes nothing.
    """

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: object = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            raise ValueError("expected one of covariance_matrix, precision_matrix and scale_tril")
        (matrix,) = given
        event = loc.shape[-1:]
        if not event or matrix.shape[-2:] != 2 * event:
            raise ValueError(f"matrices of shape {matrix.shape} do not fit means of {loc.shape}")
        if scale_tril is None:
            matrix = cholesky(matrix if precision_matrix is None else inv(matrix))
        super().__init__(broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), event)
        self.loc = self.mean = loc.expand(*self.batch_shape, *event)
        self._factor = matrix  # one that the batch shares is inverted once
        self.scale_tril: Tensor = matrix.expand(*self.batch_shape, *event, *event)

    @property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def _log_volume(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        return self.scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _whitened_squares(self, columns: Tensor) -> Tensor:
        """The sum of the squared Mahalanobis lengths of [..., n, k]."""
        identity = eye(self.event_shape[0], device=columns.device)
        whitened: Tensor = solve_triangular(self._factor, identity, upper=False) @ columns
        return whitened.square().sum((-2, -1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = empty((*sample_shape, *self.loc.shape), device=self.loc.device).normal_()
        return self.loc + (self._factor @ noise.unsqueeze(-1)).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._whitened_squares((value - self.loc).unsqueeze(-1))
        return -distance / 2 - self._log_volume() - self.event_shape[0] * _LOG_ROOT_TWO_PI

    def entropy(self) -> Tensor:
        return self._log_volume() + self.event_shape[0] * (0.5 + _LOG_ROOT_TWO_PI)


def _one_of(probs: Any, logits: Any) -> None:
    if (probs is None) == (logits is None):
        raise ValueError("expected either probs or logits")


class Bernoulli(Distribution):
    """One with the probability `probs`, or sigmoid(`logits`), and else zero."""

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: object = None) -> None:
        _one_of(probs, logits)
        (given,) = _broadcast(logits if probs is None else probs)
        self.probs = self.mean = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else given.logit(FLOAT32_EPS)
        super().__init__(given.shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return random.bernoulli(self.probs.expand(*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        sides = map(activations.logsigmoid, (self.logits, -self.logits))
        return value * next(sides) + (1 - value) * next(sides)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)


class Categorical(Distribution):
    """A position along the last axis, in proportion to `probs` or to exp(`logits`)."""

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: object = None) -> None:
        _one_of(probs, logits)
        if probs is None:
            self.logits: Tensor = logits.log_softmax(-1)
            self.probs = self.logits.exp()
        else:
            self.probs = probs / probs.sum(-1, keepdim=True)
            self.logits = self.probs.clamp(FLOAT32_EPS, 1 - FLOAT32_EPS).log()
        super().__init__(self.probs.shape[:-1])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.reshape(-1, self.probs.shape[-1])
        draws = random.multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        ids, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, ids[..., :1]).squeeze(-1)

    def entropy(self) -> Any:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)


class Independent(Distribution):
    """`base_distribution`, with its last `reinterpreted_batch_ndims` axes as one event."""

    def __init__(
        self, base_distribution: Any, reinterpreted_batch_ndims: int, validate_args: object = None
    ) -> None:
        self.base_dist = base = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        kept = len(base.batch_shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(f"a batch of shape {base.batch_shape} has too few axes")
        super().__init__(base.batch_shape[:kept], base.batch_shape[kept:] + base.event_shape)

    @property
    def mean(self) -> Any:
        return self.base_dist.mean

    def _summed(self, terms: Tensor) -> Tensor:
        axes = range(-self.reinterpreted_batch_ndims, 0)
        return terms.sum(axes) if axes else terms

    def sample(self, sample_shape: Sequence[int] = ()) -> Any:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Any:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())


class MixtureSameFamily(Distribution):
    """Draws one of the last batch axis of `component_distribution`, by `mixture_distribution`."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Any,
        validate_args: object = None,
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.component_distribution = parts = component_distribution
        if parts.batch_shape[-1:] != mixture_distribution.probs.shape[-1:]:
            raise ValueError(f"expected a weight for each of the last axis of {parts.batch_shape}")
        super().__init__(parts.batch_shape[:-1], parts.event_shape)
        self._axis = -1 - len(self.event_shape)

    def _with_event_axes(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape, *[1] * len(self.event_shape))

    @property
    def mean(self) -> Any:
        weights = self._with_event_axes(self.mixture_distribution.probs)
        return (weights * self.component_distribution.mean).sum(self._axis)

    def sample(self, sample_shape: Sequence[int] = ()) -> Any:
        weights = self.mixture_distribution.probs.expand(self.component_distribution.batch_shape)
        chosen = self._with_event_axes(Categorical(weights).sample(sample_shape).unsqueeze(-1))
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(chosen, self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Any:
        each = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)


def kl_divergence(p: Distribution, q: Distribution) -> Any:
    """The Kullback-Leibler divergence of `q` from `p`: both normal, or both `Categorical`."""
    if isinstance(p, MultivariateNormal) and isinstance(q, MultivariateNormal):
        shift = (p.loc - q.loc).unsqueeze(-1)
        squares = q._whitened_squares(p.scale_tril) + q._whitened_squares(shift)
        return (squares - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = (p.scale / q.scale).square()
        return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        terms = (p.probs * (p.logits - q.logits)).masked_fill(q.probs == 0, math.inf)
        return terms.masked_fill(p.probs == 0, 0).sum(-1)
    raise NotImplementedError(
        f"no divergence is known of a {type(q).__name__} from a {type(p).__name__}"
    )


kl = namespace(f"{__name__}.kl", "PyTorch's path to the divergence.", kl_divergence=kl_divergence)
