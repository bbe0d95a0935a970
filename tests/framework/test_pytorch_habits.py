"""What PyTorch programs do around their models."""

import collections
import copy
import functools
import importlib
import pickle
import types
import zipfile

import einops
import numpy as np
import pytest
from scipy import stats

import rmat_cl as rc
from rmat_cl import distributions, nn, optim
from rmat_cl.einops import Rearrange, Reduce
from rmat_cl.nn import functional as F
from rmat_cl.version import RELEASE


def ones_layer():
    layer = nn.Linear(2, 2, bias=False)
    nn.init.ones_(layer.weight)
    return layer


def test_the_version_compares_as_pytorchs_and_shows_ours():
    version = rc.__version__
    assert version >= "1.5.0" and version > "2.4" and version >= (2, 13) and not version < "2.4"
    assert int(version.split(".")[0]) == 2 and version.endswith(f"+rmat.cl.{RELEASE}")


@pytest.mark.parametrize(
    "path",
    [
        *("nn.modules.loss._Loss", "nn.modules.container.ModuleList", "nn.modules.Module", "nn.parameter.Parameter"),
        *("nn.modules.batchnorm._BatchNorm", "nn.utils.rnn.pad_sequence", "autograd.Function", "cuda.amp.autocast"),
    ],
)
def test_import_paths(path):
    module, _, name = path.rpartition(".")
    assert getattr(importlib.import_module(f"rmat_cl.{module}"), name).__name__ == name


def test_the_usual_choice_of_device_is_the_current_one():
    device = rc.device("cuda" if rc.cuda.is_available() else "cpu")
    model = ones_layer().to(device).float().cpu()
    assert device is rc.current_device() and isinstance(device, rc.device)
    assert model(rc.Tensor([1, 2]).to(device, non_blocking=True)).tolist() == [3, 3]
    assert nn.Linear(1, 1, device=device, dtype=rc.cfloat)(rc.ones(1)).dtype is rc.cfloat
    for to_double in (model.double, model.weight.double, lambda: nn.GRU(1, 1, dtype=rc.double)):
        with pytest.raises(TypeError, match="float64"):
            to_double()


def test_views_pass_for_plain_tensors():
    x = rc.Tensor(2, 3)
    assert isinstance(x, type(x[0])) and type(x[0]) == type(x) and isinstance(x, rc.FloatTensor)  # noqa: E721
    assert rc.Tensor(x.size()).shape == (2, 3) and isinstance(x.shape, rc.Size) and x.size().numel() == 6
    with pytest.raises(TypeError, match="a shape or values"):
        rc.Tensor(x.shape)


class Foreign:
    """Known by its name, as PyTorch's tensor is."""

    shape = (1, 2)

    def detach(self):
        return types.SimpleNamespace(cpu=lambda: np.ones(self.shape))


Foreign.__module__, Foreign.__name__ = "torch", "Tensor"


@pytest.mark.parametrize(("x", "kind"), [(np.ones((1, 2), np.float32), "NumPy array"), (Foreign(), "PyTorch tensor")])
def test_another_librarys_array_gets_advice(x, kind):
    layers = nn.Linear(2, 2), nn.Sequential(nn.ReLU()), nn.LayerNorm(2), nn.LSTM(2, 2), nn.Conv1d(1, 1, 1)
    for call in (*layers, F.gelu, lambda x: nn.MSELoss()(rc.ones(1, 2), x), lambda x: rc.cat([rc.ones(1, 2), x])):
        with pytest.raises(TypeError, match=rf"got a {kind}; convert it with rc\.tensor"):
            call(x)


@pytest.mark.parametrize("convert", [rc.tensor, rc.as_tensor, nn.Parameter])
def test_pytorchs_tensor_is_detached_and_fetched_to_be_converted(convert):
    assert convert(Foreign()).tolist() == [[1, 1]]


def test_containers():
    model = nn.Sequential(collections.OrderedDict(first=ones_layer(), act=nn.ReLU()))
    assert list(model.state_dict()) == ["first.weight"] and model[:1].first is model.get_submodule("first")
    layers = nn.ModuleList([nn.Tanh()])
    layers += [nn.ReLU(), nn.GELU()]
    layers.insert(0, ones_layer())
    del layers[1]
    layers[-1] = ones_layer()
    assert list(layers.state_dict()) == ["0.weight", "2.weight"]
    holder = nn.ModuleDict({"a": nn.ParameterList([rc.ones(1), nn.Parameter(rc.ones(2))])})
    holder["b"] = nn.ParameterDict({"y": rc.ones(3), "x": rc.ones(4)})
    sizes = {name: len(x) for name, x in holder.named_parameters()}
    assert list(sizes.items()) == [("a.0", 1), ("a.1", 2), ("b.x", 4), ("b.y", 3)]


def test_hooks_see_and_change_what_a_layer_takes_and_gives():
    model, seen = nn.Sequential(ones_layer(), nn.ReLU()), []
    x = rc.tensor([[1.0, -3.0]])
    model[0].register_forward_hook(lambda layer, args, y: seen.append(y.tolist()))
    with model[0].register_forward_pre_hook(lambda layer, args: -args[0]):
        assert model(x).tolist() == [[2, 2]]
    model[1].register_forward_hook(lambda layer, args, kwargs, y: y + 5, with_kwargs=True)
    assert model(x).tolist() == rc.fuse(model, x).tolist() == [[5, 5]]
    assert seen == [[[2, 2]], [[-2, -2]], [[-2, -2]]]


@pytest.mark.slow
@pytest.mark.parametrize("mode", [rc.no_grad, rc.enable_grad])
@pytest.mark.parametrize(
    "make", [lambda: nn.RMAT(8, 4, 5, 2, 1), lambda: nn.TransformerBlock(8, 2, 16), lambda: nn.AttentionPooling(8, 4)]
)
def test_fused_layers_call_each_part_that_has_a_hook(make, mode):
    model, x = make(), rc.randn(2, 5, 8)
    parts = {name: part for name, part in model.named_modules() if type(part).forward is not nn.Module.forward}
    called = []
    with mode():
        expected = model(x).numpy()
        for name, part in parts.items():
            with part.register_forward_hook(lambda *_, name=name: called.append(name)):
                np.testing.assert_allclose(model(x).numpy(), expected, atol=1e-4)
    assert called == list(parts)


def test_replay_follows_hooks(python_runs):
    layer, seen = ones_layer(), []
    run = rc.no_grad()(rc.replay(layer))
    x = rc.ones(1, 2)

    def double(layer, args, y):
        return 2 * y

    assert [run(x).sum().item() for _ in range(4)] == [4] * 4
    with layer.register_forward_hook(double):
        assert [run(x).sum().item() for _ in range(6)] == [8] * 6 and python_runs(double) < 4
    layer.register_forward_hook(lambda layer, args, y: seen.append(y))
    assert [run(x).sum().item() for _ in range(4)] == [4] * 4 and len(seen) == 4


def test_replay_follows_new_data_and_attributes_of_a_tensor():
    weight = nn.Parameter(rc.ones(2))
    run = rc.no_grad()(rc.replay(lambda: (weight * getattr(weight, "gain", 1)).sum()))
    assert [run().item() for _ in range(4)] == [2] * 4
    weight.data = rc.full((2,), 3.0)
    assert [run().item() for _ in range(4)] == [6] * 4
    weight.gain = 2
    assert [run().item() for _ in range(4)] == [12] * 4


@pytest.mark.parametrize("size", [None, 8])
def test_replay_goes_through_a_cache_and_follows_it(python_runs, size):
    gains = [2.0]

    @functools.lru_cache(size)
    def table(length):
        return [rc.full((length,), gains[0])]

    def scale(x):
        return einops.reduce(x * table(4)[0], "(a b) -> a", "sum", b=2)

    run = rc.replay(scale)
    assert [run(rc.ones(4)).tolist() for _ in range(8)] == [[4, 4]] * 8 and python_runs(scale) < 5
    table(4)[0] = rc.ones(4)
    assert [run(rc.ones(4)).tolist() for _ in range(4)] == [[2, 2]] * 4
    gains[0] = 3.0
    table.cache_clear()
    table(4)
    assert run(rc.ones(4)).tolist() == [6, 6]


def test_einops(rng):
    x = rng.standard_normal((2, 6, 4)).astype(np.float32)
    for function in (
        lambda x: einops.rearrange([x, x], "n b (h t) c -> (b h) c (t n)", h=2),
        lambda x: einops.repeat(x, "b t c -> r b (t k) c", r=2, k=3),
        lambda x: einops.reduce(x, "b (t k) c -> c t", "max", k=2),
        lambda x: einops.pack([x, x[:, 0]], "b * c")[0],
    ):
        np.testing.assert_array_equal(function(rc.tensor(x)).numpy(), function(x))
    model = nn.Sequential(Rearrange("b t c -> b c t"), Reduce("b c t -> c b", "min"))
    np.testing.assert_array_equal(model(rc.tensor(x)).numpy(), x.min(1).T)


def test_an_optimiser_refuses_data_that_no_longer_fits():
    a, b = nn.Parameter(rc.ones(2)), nn.Parameter(rc.ones(2))
    sgd = optim.SGD([a, b], 1.0)
    a.data = b.data
    with pytest.raises(ValueError, match="share their memory"):
        sgd.step()
    a.data = rc.ones(3)
    with pytest.raises(ValueError, match="make a new optimiser"):
        sgd.step()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("order", [1, -1])
def test_views_that_are_copied_together_share_their_memory(duplicate, order):
    x = rc.arange(6).reshape(2, 3)
    whole, column, repeated, other = duplicate([x, x.T[1], x[1].expand(2, 3), x + 0][::order])[::order]
    column.neg_()
    assert whole.tolist() == [[0, -1, 2], [3, -4, 5]] and repeated.tolist() == [[3, -4, 5]] * 2
    assert x.tolist() == other.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_pickled_slice_holds_and_loads_only_its_own_values():
    pickled = pickle.dumps(rc.ones(1000, 100)[5, :3])
    assert len(pickled) < 1000 and pickle.loads(pickled).storage.block[2] < 1000


def test_an_empty_axis_gives_pytorchs_results():
    x = rc.zeros(0, 2)
    assert [part.shape for part in x.chunk(3)] == [(0, 2)] * 3
    assert [len(x.split(size)) for size in (0, 2)] == [1, 1]
    assert x.logsumexp(0).tolist() == [-np.inf] * 2


def test_integer_ranges_cut_the_fractions_off_their_bounds():
    assert rc.arange(1, 2.5, dtype=rc.int64).tolist() == [1]
    assert rc.arange(0.5, 3, dtype=rc.int64).tolist() == [0, 1, 2]
    assert rc.linspace(0.9, 2.9, 5, dtype=rc.int64).tolist() == [0, 0, 1, 1, 2]


def test_masks_are_close_where_they_are_equal():
    assert rc.isclose(rc.tensor([True, False]), rc.tensor([True, True])).tolist() == [True, False]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_model_can_be_copied_and_pickled(duplicate):
    model = nn.Sequential(nn.utils.weight_norm(ones_layer()), ones_layer(), ones_layer(), nn.GELU())
    model[2].weight = model[1].weight
    model[1].weight.role = "tied"
    model.extras = rc.current_device(), rc.tanh, F.relu
    twin = duplicate(model)
    assert twin[2].weight is twin[1].weight and twin[1].weight.role == "tied" and twin.extras == model.extras
    assert list(twin.state_dict()) == ["0.weight_g", "0.weight_v", "1.weight", "2.weight"]
    twin[0].weight_g.data.mul_(2)
    assert [round(one(rc.ones(2))[0].item(), 4) for one in (model, twin)] == [8, 16]
    assert list(nn.utils.remove_weight_norm(twin[0]).state_dict()) == ["weight"] and type(twin[0]) is nn.Linear


def test_nested_checkpoints(tmp_path):
    path = tmp_path / "checkpoint.pt"
    model = ones_layer()
    plain = {"epoch": 3, "best": float("inf"), "rate": 0.1, 1: [None, True, ("é", {})], "1": 2**70}
    rc.save({"model": model.state_dict(), "model/weight": [rc.arange(2)], "seen": np.int64(5)} | plain, path)
    found = rc.load(path, map_location="cpu", weights_only=True)
    assert found.pop("model")["weight"].tolist() == [[1, 1], [1, 1]] and found.pop("model/weight")[0].tolist() == [0, 1]
    assert found == {"seen": 5} | plain
    with pytest.raises(TypeError, match=r"'a/0' is a Linear.*state_dict"):
        rc.save({"a": [model]}, path)
    path.write_bytes(path.read_bytes().replace(b'"epoch", 3', b'"epoch", 4'))
    with pytest.raises(ValueError, match="damaged"):
        rc.load(path)
    zipfile.ZipFile(path, "w").close()
    with pytest.raises(ValueError, match=r"as torch\.save writes"):
        rc.load(path)


def test_gradient_modes_and_grad():
    x = rc.tensor([1.0, 2.0], requires_grad=True)
    with rc.inference_mode():
        assert not (x * 2).requires_grad
        with rc.enable_grad():
            assert (x * 2).requires_grad
    rc.set_grad_enabled(False)
    was_enabled = rc.is_grad_enabled()
    rc.set_grad_enabled(True)
    middle = x * 3
    gradients = rc.autograd.grad(middle.square().sum(), [x, middle])
    assert not was_enabled and [g.tolist() for g in gradients] == [[18, 36], [6, 12]] and x.grad is None


def test_of_equal_indices_the_last_wins_and_a_bad_one_raises(schedule):
    x = rc.zeros(3)
    x[rc.arange(1000) % 2 - 2] = rc.arange(1000.0)
    assert x.tolist() == [0, 998, 999]
    x[rc.tensor([3])] = 1
    with pytest.raises(IndexError, match="index 3 is out of range"):
        x.numpy()


def test_misused_sparse_tensors_raise():
    matrix = rc.sparse_coo_tensor([[0], [3]], [1.0], (2, 3))
    with pytest.raises(IndexError, match="index 3"):
        matrix.to_dense().numpy()
    with pytest.raises(AttributeError, match="to_dense"):
        rc.mm(matrix, rc.ones(3, 1))
    with pytest.raises(TypeError, match="sparse tensor first"):
        rc.sparse.mm(rc.ones(1, 2), matrix)


def mixture():
    parts = distributions.Normal(rc.tensor([-9.0, 9.0]), 1)
    return distributions.MixtureSameFamily(distributions.Categorical(rc.tensor([1.0, 3.0])), parts)


def correlated_pair():
    return distributions.MultivariateNormal(rc.tensor([1.0, 2.0]), rc.tensor([[1.0, 1.0], [1.0, 4.0]]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda x: x.uniform_(2, 5), stats.uniform(2, 3).cdf),
        (lambda x: x.normal_(1, 3), stats.norm(1, 3).cdf),
        (lambda x: x.exponential_(2), stats.expon(0, 0.5).cdf),
        (lambda x: nn.init.trunc_normal_(x, 1, 2), stats.truncnorm(-1.5, 0.5, 1, 2).cdf),
        (lambda x: distributions.StudentT(3, 1, 2).sample(x.shape), stats.t(3, 1, 2).cdf),
        (lambda x: correlated_pair().sample(x.shape).sum(-1), stats.norm(3, 7**0.5).cdf),
        (lambda x: distributions.Laplace(1, 2).sample(x.shape), stats.laplace(1, 2).cdf),
        (lambda x: mixture().sample(x.shape), lambda x: (stats.norm.cdf(x + 9) + 3 * stats.norm.cdf(x - 9)) / 4),
    ],
)
def test_draws_follow_their_distributions(draw, cdf):
    assert stats.kstest(draw(rc.empty(20_000)).numpy(), cdf).pvalue > 1e-3


@pytest.mark.slow
def test_discrete_draws_follow_their_weights():
    shares = np.array([0, 0.1, 0.6, 0.3, 0], np.float32)
    rows = rc.tensor(shares).expand(20_000, 5)
    for counts in (
        rows.bernoulli(),
        F.one_hot((rows * 7).multinomial(1)[:, 0], 5),
        F.one_hot(rows.multinomial(3)[:, 0], 5),
        F.one_hot(rows[0].multinomial(20_000, True), 5),
        F.gumbel_softmax(rows.log(), hard=True),
    ):
        np.testing.assert_allclose(counts.mean(0).numpy(), shares, rtol=0.06)
    dropped = F.dropout1d(rc.ones(100, 100, 3), 0.25).numpy()
    assert (dropped == dropped[..., :1]).all() and abs((dropped == 0).mean() - 0.25) < 0.02
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        rc.tensor([1.0, -1.0]).multinomial(1).numpy()


def test_a_flat_dict_of_another_librarys_arrays_is_saved_with_nothing_added(tmp_path):
    class Foreign:
        def __array__(self, dtype=None, copy=None):
            return np.ones(2, np.float32)

    rc.save({"weight": Foreign(), "bias": rc.zeros(2)}, tmp_path / "state.safetensors")
    assert sorted(rc.load_arrays(tmp_path / "state.safetensors")) == ["bias", "weight"]
