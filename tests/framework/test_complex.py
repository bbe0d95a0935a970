import copy

import numpy as np
import pytest
from tests.reference import assert_close, check, random_arrays

import rmat_cl as rc
from rmat_cl import nn, optim


def check_complex(op, reference, *shapes, real=False):
    """Like `check`, with pairs of floats for complex numbers. Gradients come from central differences."""

    def ours(*pairs):
        y = op(*(x if real else rc.view_as_complex(x) for x in pairs))
        return rc.view_as_real(y) if y.is_complex() else y

    def theirs(*pairs):
        y = reference(*(x if real else x[..., 0] + 1j * x[..., 1] for x in pairs))
        return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y

    def stepped(*pairs):  # `check` takes the imaginary part of a step of 1e-30
        here = [x.real for x in pairs]
        ahead, behind = (theirs(*(x.real + step * x.imag for x in pairs)) for step in (1e24, -1e24))
        return theirs(*here) + 0.5e-24j * (ahead - behind) if any(map(np.iscomplexobj, pairs)) else theirs(*here)

    check(ours, stepped, *(shape if real else (*shape, 2) for shape in shapes))


@pytest.mark.parametrize("n", [1, 2, 7, 34, 60, 96, 143, 1024, 1500, 2048, 251, 521, 2053, 127 * 9, 20_000])
def test_transforms_of_any_length(schedule, n):
    check_complex(rc.fft.fft, np.fft.fft, (3, n))
    check_complex(rc.fft.rfft, np.fft.rfft, (3, n), real=True)
    check_complex(lambda z: rc.fft.irfft(z, n), lambda z: np.fft.irfft(z, n), (3, n // 2 + 1))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(
    ("n", "dim", "norm"), [(None, 1, "ortho"), (7, 0, "forward"), (30, -1, None), (1100, 1, None), (2200, 1, None)]
)
def test_lengths_axes_and_norms(schedule, name, n, dim, norm):
    ours, theirs = getattr(rc.fft, name), getattr(np.fft, name)
    check_complex(
        lambda x: ours(x.transpose(0, 1), n, dim, norm),
        lambda x: theirs(x.swapaxes(0, 1), n, dim, norm),
        (6, 19, 9),
        real=name == "rfft",
    )


@pytest.mark.parametrize("length", [1, 2, 100, 700])
def test_a_long_prime_transform_fills_or_cuts_its_input(length):
    check_complex(lambda z: rc.fft.ifft(z, 641), lambda z: np.fft.ifft(z, 641), (2, length))
    assert rc.fft.fft(rc.ones(length, 0), 641).abs().sum().item() == 0


@pytest.mark.parametrize("n", [12, 34, 2 * 521])
def test_negative_real_coefficients_have_the_angle_pi(schedule, n):
    spectrum = rc.fft.rfft(rc.tensor(np.resize([-3.0, -1.0], n)))
    assert spectrum.angle()[[0, -1]].tolist() == pytest.approx([np.pi, np.pi])


@pytest.mark.parametrize("name", ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "rfftn", "fftshift", "ifftshift"])
def test_several_axes(name):
    check_complex(getattr(rc.fft, name), getattr(np.fft, name), (2, 5, 6), real=name.startswith("r"))


@pytest.mark.parametrize("n", [30, 1500, 262])
def test_a_real_series_has_real_end_frequencies_and_rows_stay_apart(n):
    x = random_arrays((9, n))[0] - 1
    x[4] = np.nan
    spectrum = rc.fft.rfft(rc.tensor(x))
    assert_close(np.delete(spectrum.angle()[:, 0].numpy(), 4), np.full(8, np.pi))
    assert not spectrum.imag[:4, -1].any()
    assert spectrum.isnan().any(1).tolist() == [row == 4 for row in range(9)]


FUNCTIONS = {
    "product": lambda lib, z, w: z * w.conj() + 2j * z.real - w / 3,
    "quotient": lambda lib, z, w: z / w + 1 / z + z.imag / w - (1 + 2j) / w.real,
    "matmul": lambda lib, z, w: z @ w.T,
    "einsum": lambda lib, z, w: lib.einsum("ik,jk->ji", z, w),
    "polar": lambda lib, z, w: abs(z) * lib.exp(1j * lib.angle(w)),
    "powers": lambda lib, z, w: z**2 + w**1.5 + lib.sqrt(z) + lib.log(w) + lib.tanh(z),
    "layout": lambda lib, z, w: lib.stack([z.reshape(4, 3)[1:], lib.roll(w, 1)[:, [0, 2, 3]]]).sum(0),
    "where": lambda lib, z, w: lib.where(z.real > 0, w, 1.0) - (1 - z),
}


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    function = FUNCTIONS[name]
    check_complex(lambda *z: function(rc, *z), lambda *z: function(np, *z), (3, 4), (3, 4))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda z, x: z.diff(prepend=x), lambda z, x: np.diff(z, prepend=x)),
        (lambda z, x: rc.diff(x, append=z), lambda z, x: np.diff(x, append=z)),
        (lambda z, x: z.where(x > 0, x), lambda z, x: np.where(x > 0, z, x)),
        (lambda z, x: x.where(x > 0, other=z), lambda z, x: np.where(x > 0, x, z)),
        (lambda z, x: rc.where(x > 0, input=x, other=z), lambda z, x: np.where(x > 0, x, z)),
        (lambda z, x: rc.masked_fill(input=x, mask=x > 0, value=2j), lambda z, x: np.where(x > 0, 2j, x)),
        (lambda z, x: rc.flip(input=z, dims=0), lambda z, x: z[::-1]),
    ],
)
def test_a_real_operand_has_no_imaginary_part(function, reference):
    z = np.array([1 + 2j, -3j, 4])
    x = np.array([5.0, -6, 7])
    assert function(rc.tensor(z), rc.tensor(x)).tolist() == reference(z, x).tolist()


def test_writes_reach_views_and_keep_gradients():
    def filtered(out, z):
        out[:, :2] = z[:, 1:3]
        row = out[0]
        row *= 2j
        out.imag[1] = 5
        return out

    blank = (3, 4)
    check_complex(
        lambda z: filtered(rc.zeros(blank, dtype=rc.cfloat), z), lambda z: filtered(np.zeros(blank, complex), z), blank
    )


def test_zero_has_no_gradient_through_its_modulus_or_angle():
    z = rc.zeros(3, dtype=rc.cfloat, requires_grad=True)
    (z.abs() + z.angle()).sum().backward()
    assert z.grad.tolist() == [0j] * 3


@pytest.mark.parametrize(
    "misuse",
    [
        *(rc.relu, rc.Tensor.float, nn.functional.gelu, rc.amax, rc.argmax, rc.sort, rc.unique, rc.median),
        *(lambda z: z > 0, lambda z: z.real.copy_(z)),
    ],
)
def test_an_op_for_real_numbers_refuses(misuse):
    with pytest.raises(TypeError, match="complex"):
        misuse(rc.tensor([1j, 2]))


def test_pairs_refuse_a_write_that_would_be_lost():
    with pytest.raises(IndexError, match="would be lost"):
        rc.view_as_real(rc.tensor([1j]))[0] = 1


class Filter(nn.Module):
    def __init__(self):
        self.weight = nn.Parameter(0.1 * rc.ones(5, dtype=rc.cfloat))

    def forward(self, x):
        return rc.fft.irfft(rc.fft.rfft(x) * self.weight)


def test_complex_parameters_learn_replay_and_are_saved(tmp_path):
    model = Filter()
    twin = copy.deepcopy(model)
    x = rc.randn(32, 8)

    def step_of(model):
        optimizer = optim.SGD(model.parameters(), lr=1)

        def step(x):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), x.roll(1, 1)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()

        return step

    plain, replayed = step_of(twin), rc.replay(step_of(model))
    for _ in range(80):
        plain(x)
        replayed(x)
    np.testing.assert_array_equal(model.weight.numpy(), twin.weight.numpy())
    rc.save(model.state_dict(), tmp_path / "filter.safetensors")
    loaded = Filter()
    loaded.load_state_dict(rc.load(tmp_path / "filter.safetensors"))
    np.testing.assert_allclose(loaded.weight.numpy()[1:4], np.exp(-2j * np.pi * np.arange(1, 4) / 8), atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda step: step, rc.replay])
def test_weight_decay_reaches_a_part_that_was_not_used(wrap):
    used, unused = (nn.Parameter(rc.tensor([8 + 16j])) for _ in range(2))
    sgd = optim.SGD([used, unused], lr=0.5, weight_decay=1)

    @wrap
    def step():
        sgd.zero_grad()
        used.real.sum().backward()
        sgd.step()

    for _ in range(4):
        step()
    assert (used.item(), unused.item()) == (-0.4375 + 1j, 8 + 16j)


def test_a_replayed_function_takes_and_gives_complex_tensors():
    square = rc.replay(lambda z: z * z)
    results = [square(rc.tensor([k + 1j])) for k in range(5)]
    assert [z.item() for z in results] == [(k + 1j) ** 2 for k in range(5)]


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_clipping_measures_a_gradient_by_its_modulus(order):
    gradient = np.array([3 + 4j, 5 - 12j])
    z = nn.Parameter(rc.zeros(2, dtype=rc.cfloat))
    z.grad = rc.tensor(gradient)
    norm = np.linalg.norm(gradient, order)
    assert nn.utils.clip_grad_norm_(z, 1.0, order).item() == pytest.approx(norm)
    np.testing.assert_allclose(z.grad.numpy(), gradient / norm, rtol=1e-5)


def test_a_write_reaches_the_gradient_of_a_part_that_had_none():
    z = nn.Parameter(rc.zeros(2, dtype=rc.cfloat))
    z.real.sum().backward()
    z.grad.add_(1j)
    assert z.grad.tolist() == [1 + 1j] * 2
