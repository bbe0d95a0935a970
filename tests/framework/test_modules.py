"""Modules and optimisers do what PyTorch's do, or raise. The expected values are PyTorch's."""

import copy

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F


def test_train_and_eval_call_a_childs_override():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    model = nn.Sequential(nn.Sequential(Frozen(1)), nn.Dropout()).train()
    assert [module.training for module in model.modules()] == [True, True, False, True]


def test_state_dict_calls_a_childs_override():
    class WithoutBias(nn.Linear):
        def state_dict(self, **options):
            saved = super().state_dict(**options)
            del saved[options["prefix"] + "bias"]
            return saved

    assert list(nn.Sequential(WithoutBias(1, 1)).state_dict()) == ["0.weight"]


def test_sequential_calls_an_activations_own_forward():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU())
    model[1].forward = lambda x: x * 0 - 7
    assert model(rc.ones(1, 1)).item() == -7


def test_a_shared_module_is_visited_once_but_runs_and_is_saved_each_time():
    shared = nn.Linear(1, 1, bias=False)
    model = nn.Sequential(shared, shared)
    nn.init.ones_(shared.weight)
    model.apply(lambda module: module is shared and module.weight.data.mul_(2))
    assert model(rc.ones(1)).item() == 4
    assert [name for name, _ in model.named_modules()] == ["", "0"]
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    assert list(model[1:].append(shared).state_dict()) == ["1.weight", "2.weight"]


def test_a_parameter_or_a_module_cannot_silently_leave_the_state():
    model = nn.ModuleDict({"a": nn.Linear(1, 1)})
    with pytest.raises(TypeError, match=r"nn\.Parameter"):
        model.a.weight = model.a.weight.T
    with pytest.raises(TypeError, match=r"nn\.Module"):
        model.a = F.relu
    model.a.bias = None
    assert list(model.state_dict()) == ["a.weight"]


def test_a_loose_load_reports_what_it_left():
    report = nn.Linear(1, 1).load_state_dict({"module.weight": rc.zeros(1, 1)}, strict=False)
    assert report.missing_keys == ["weight", "bias"]
    assert report.unexpected_keys == ["module.weight"]


def test_softmax_needs_an_axis_where_pytorch_would_not_take_the_last():
    for function in (nn.Softmax(), F.softmax, lambda x: nn.LogSoftmax()(x).exp()):
        np.testing.assert_allclose(function(rc.zeros(2, 4)).numpy(), 0.25, rtol=1e-6)
        with pytest.raises(ValueError, match=r"dim=-1 .* dim=0"):
            function(rc.zeros(2, 1, 4))


def test_the_random_state_covers_every_draw():
    def draws():
        return [x.tolist() for x in (rc.randperm(21), nn.Linear(3, 1).weight, rc.rand(3))]

    draws()
    state = rc.get_rng_state()
    first = draws()
    rc.set_rng_state(state.numpy())
    assert draws() == first
    rc.set_rng_state(state[:2])  # as stored runs hold it
    assert draws()[2] == first[2]
    with pytest.raises(ValueError, match="get_rng_state"):
        rc.set_rng_state(rc.zeros(2))


@pytest.mark.parametrize("wrap", [lambda function: function, rc.replay])
def test_an_optimiser_follows_its_groups(wrap, caplog):
    a, b, c = (nn.Parameter(rc.zeros(1)) for _ in range(3))
    adam = optim.Adam([a], lr=1.0)

    @wrap
    def step():
        adam.zero_grad()
        a.grad = b.grad = c.grad = None
        (a + b + c).sum().backward()
        adam.step()

    changes = [
        lambda: adam.param_groups[0]["params"].insert(0, b),
        lambda: adam.add_param_group({"params": c, "lr": 0.5}),
        lambda: adam.param_groups[0]["params"].pop(),
        lambda: None,
    ]
    for change in changes:
        for _ in range(3):
            step()
        change()
    np.testing.assert_allclose([a.item(), b.item(), c.item()], [-9, -9, -3], rtol=1e-5)
    assert adam.state_dict()["steps"].tolist() == [9, 6]
    assert "without replay" not in caplog.text


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.AdamW])
def test_maximize_descends_the_negated_loss(kind):
    def result(sign, group, **options):
        x = nn.Parameter(rc.tensor([1.0, -2.0]))
        optimizer = kind([{"params": x} | group], lr=0.1, weight_decay=0.3, **options)
        for _ in range(3):
            optimizer.zero_grad()
            (sign * x.exp().sum()).backward()
            optimizer.step()
        return x.tolist()

    assert result(1, {"maximize": True}) == result(1, {}, maximize=True) == result(-1, {})


def test_an_option_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match="amsgrad"):
        optim.Adam([{"params": nn.Linear(1, 1).parameters(), "amsgrad": True}])


def test_a_rate_that_is_a_tensor_is_read_at_each_step():
    x = nn.Parameter(rc.zeros(1))
    rate = rc.tensor(1.0)
    sgd = optim.SGD([x], lr=rate)
    x.grad = rc.ones(1)
    rate.fill_(0.25)
    sgd.step()
    assert x.item() == -0.25


def test_a_deep_copy_shares_memory_as_its_original_does():
    model = nn.Module()
    model.register_buffer("window", rc.arange(4))
    model.latest = model.window[2:]
    twin = copy.deepcopy(model)
    twin.window += 1
    assert (twin.latest.tolist(), model.latest.tolist()) == ([3, 4], [2, 3])


def test_a_buffers_name_is_free_once_it_is_deleted_or_learned():
    model = nn.Module()
    model.register_buffer("deleted", rc.ones(1))
    model.register_buffer("learned", rc.ones(1))
    del model.deleted
    model.deleted = rc.ones(1)
    model.learned = nn.Parameter([1.0])
    assert (list(model.state_dict()), list(model.buffers())) == (["learned"], [])
