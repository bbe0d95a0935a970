"""What crosses into and out of a replayed function: gradients, arguments, results and host steps."""

import collections
import contextlib
import copy
import gc
import types
import weakref

import numpy as np
import pytest

import rmat_cl as rc
from replaying import notices, same_either_way
from rmat_cl import nn, optim


def test_a_replayed_module_is_part_of_its_parent_and_takes_gradients(caplog):
    def program(wrap):
        rc.manual_seed(0)
        model = nn.Sequential(wrap(nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))), nn.Linear(3, 1))
        penalty = wrap(lambda: model[1].weight.square().sum())
        sgd = optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            sgd.zero_grad()
            (model(rc.randn(4, 3)).mean() + penalty()).backward()
            sgd.step()
        with rc.no_grad():
            twin = copy.deepcopy(model).eval()
            model[0][0].weight.zero_()
            outputs = [twin(rc.randn(2, 3)).tolist() for _ in range(4)]
        return outputs, {name: x.tolist() for name, x in twin.state_dict().items()}

    assert list(same_either_way(program)[1]) == ["0.0.weight", "0.0.bias", "1.weight", "1.bias"]
    assert ["gradients" in notice for notice in notices(caplog)] == [True, True]


def test_gradients_flow_through_arguments():
    def program(wrap):
        weight = nn.Parameter([2.0])
        finish = wrap(lambda hidden: hidden.square().sum().backward())
        saliency = wrap(lambda x: (x.requires_grad_() * weight).sum().backward())
        inputs = [rc.ones(1) for _ in range(4)]
        for x in inputs:
            finish(3 * weight)
            saliency(x)
        return weight.grad.item(), [x.grad.item() for x in inputs]

    assert same_either_way(program) == (148, [2] * 4)


def test_what_the_caller_keeps_is_never_overwritten():
    def program(wrap):
        weight, kept = nn.Parameter([1.0]), []

        @wrap
        def step(x):
            weight.grad = None
            (weight * x).sum().backward()

        @wrap
        def log(x):
            y = x * 2
            rc.host_step(lambda: y.item() > 8 and kept.append(y.detach()))

        for n in range(9):
            step(rc.tensor([float(n)]))
            kept.append(weight.grad)
            log(rc.tensor([float(n)]))
        return [x.item() for x in kept]

    same_either_way(program)


def test_results_share_memory_as_the_plain_ones_do():
    def program(wrap):
        total, found = rc.zeros(2), []
        step = wrap(lambda x: (x, total, total[:1], (y := x + 1), y[1:], np.zeros(1)))
        for _ in range(4):
            x = rc.zeros(2)
            result = step(x)
            for part in result:
                part += 1
            found.append([part.tolist() for part in (x, total, *result)])
        return found

    same_either_way(program)


def test_arguments_keep_their_layout_and_their_containers():
    def program(wrap):
        step = wrap(lambda x: x.contiguous().add_(1) + x)
        note = wrap(lambda batch: batch.append(batch[0] + 1))
        table, batch = rc.arange(12.0).reshape(3, 4), [rc.ones(())]
        views = [table, table.T, table[:, :2], table[:, ::2], table[:1].expand(3, 4)]
        return [step(x).tolist() for x in views for _ in range(3)], [note(batch) or len(batch) for _ in range(4)]

    same_either_way(program)


class Normalised(nn.Module):
    """Keeps its input's statistics in attributes, as RevIN does, and a state from call to call."""

    def __init__(self):
        super().__init__()
        self.layer, self.state = nn.Linear(3, 3), None

    def forward(self, x):
        self.last, self.mean = x[-1], x.mean(0)
        y = self.layer(x - self.mean) + self.last + (0 if self.state is None else self.state)
        self.state = y.detach()[0].tanh()
        return y


def test_tensors_that_it_stores_in_attributes(caplog, python_runs):
    def program(wrap):
        rc.manual_seed(0)
        model, kept = Normalised(), []
        sgd = optim.SGD(model.parameters(), 0.1)

        @wrap
        def step(x):
            sgd.zero_grad()
            model(x).square().mean().backward()
            sgd.step()

        for call in range(60):
            if call % 10 == 9:
                model.state = None if call < 50 else rc.ones(3)
            step(x := rc.randn(4, 3))
            x += 1  # `last` is a view
            kept += [model.last, model.mean, model.state]
        return [x.tolist() for x in kept]

    same_either_way(program)
    assert python_runs(Normalised.forward) < 60 + 12
    assert not notices(caplog)


def test_a_stored_tensor_that_is_reached_in_another_way_too():
    def program(wrap):
        box, other, seen = types.SimpleNamespace(a=rc.zeros(2), b=rc.ones(2)), rc.ones(2), []

        @wrap
        def step(x):
            other.add_(1)
            box.a, box.b = box.b, box.a + x + (box.a is box.b) + (box.a is x) + (box.a is other)

        for call in range(50):
            if call % 8 == 7:
                box.a = [other, box.b, other[:]][call % 3]
            step(box.a if call % 11 == 10 else rc.ones(2))
            seen.append((box.a.tolist(), box.b.tolist(), box.a is other))
        return seen

    same_either_way(program)


def test_a_host_step_sees_a_tensor_that_was_just_stored():
    def program(wrap):
        box, seen = types.SimpleNamespace(y=rc.zeros(())), []

        @wrap
        def step(x):
            box.y = box.y + x
            rc.host_step(lambda: seen.append(box.y.item()))

        for _ in range(8):
            step(rc.ones(()))
        return seen

    assert same_either_way(program) == list(range(1, 9))


@pytest.mark.parametrize("given", ["x", "x[1:, :, 1:4]", "x.permute(2, 0, 1)", "x[:, ::2]", "x[:, :1].expand(4, 6, 5)"])
def test_a_returned_view_of_an_argument(given, python_runs):
    def views(x):
        return x[-1], x[:, 1, ::2], x.mT[1:], x[0, 0, 0], x.unsqueeze(1), x[:0]

    run = rc.replay(views)
    for _ in range(4):
        x = eval(given, {"x": rc.randn(4, 6, 5)})
        found = run(x)
        x[:, :1].add_(1)
        assert [view.tolist() for view in found] == [view.tolist() for view in views(x)]
    assert python_runs(views) == 4 + 2


def test_attributes_of_tensors_that_go_in_and_out():
    def program(wrap):
        def tagged(x, scale):
            x.scale = scale
            return x

        scaled, tag = wrap(lambda x: x * x.scale), wrap(lambda x: tagged(x + 1, 5))
        return [(scaled(tagged(rc.ones(()), n)).item(), tag(rc.ones(())).scale) for n in range(6)]

    same_either_way(program)


def test_an_array_that_is_returned_is_a_tensor_at_every_call():
    run = rc.replay(lambda x: x)
    assert {type(run(np.ones(2))) for _ in range(4)} == {rc.Tensor}


def test_a_host_step_may_hand_a_number_to_the_function():
    def program(wrap):
        @wrap
        def step(x):
            read = []
            rc.host_step(lambda: read.append(x.item()))
            return x * read[0]

        return [step(rc.tensor(float(n))).item() for n in range(5)]

    assert same_either_way(program) == [0, 1, 4, 9, 16]


def test_a_host_step_may_change_what_the_function_reads():
    def program(wrap):
        config = types.SimpleNamespace(scale=1.0)

        def adapt():
            if total.item() > 5:
                config.scale = 2.0

        total = rc.zeros(())
        step = wrap(lambda: (rc.host_step(adapt), total.add_(config.scale).clone())[1])
        return [step().item() for _ in range(8)]

    assert same_either_way(program)[-1] == 10


def test_a_host_step_sees_local_variables_as_they_were_at_its_point(caplog):
    def program(wrap):
        seen = []

        @wrap
        def step(x):
            for layer in range(3):
                x = x + 1
                rc.host_step(lambda: seen.append((layer, x.item())))  # noqa: B023

        for n in range(5):
            step(rc.tensor(float(n)))
        return seen

    assert same_either_way(program)[-3:] == [(0, 5), (1, 6), (2, 7)]
    assert notices(caplog) == []


@pytest.mark.parametrize("kind", ["always", "later", "method", "clears", "clears by method"])
def test_a_host_step_may_run_the_optimiser(kind):
    def program(wrap):
        weight = nn.Parameter([1.0])
        sgd = optim.SGD([weight], lr=0.5)

        @wrap
        def step(x):
            (weight * x).sum().backward()
            steps = {
                "always": lambda: sgd.step(),
                "later": lambda: x.item() > 4 and sgd.step(),
                "method": sgd.step,
                "clears": lambda: x.item() > 4 and sgd.zero_grad(),
                "clears by method": sgd.zero_grad,
            }
            rc.host_step(steps[kind])
            sgd.step()
            sgd.zero_grad()

        return [(step(rc.tensor([float(n)])), weight.item())[1] for n in range(8)]

    same_either_way(program)


@pytest.mark.parametrize("pack", [lambda x: [x], lambda x: {0: x}, lambda x: ([x],)])
def test_a_returned_batch_is_the_callers_own(pack):
    step = rc.replay(lambda batch: (batch, 1))
    batches = [pack(rc.tensor(float(n))) for n in range(5)]
    assert all(step(batch)[0] is batch for batch in batches)


def test_ordered_dicts_go_in_and_out(python_runs):
    def body(batch):
        return collections.OrderedDict(loss=batch["x"] + 1)

    step = rc.replay(body)
    results = [step(collections.OrderedDict(x=rc.tensor(n))) for n in range(5)]
    assert [result.popitem(last=False)[1].item() for result in results] == [1, 2, 3, 4, 5]
    assert python_runs(body) == 2


def test_a_dropped_function_frees_its_tensors_without_the_garbage_collector():
    def train():
        model = nn.Linear(64, 64)
        sgd = optim.SGD(model.parameters())
        step = rc.replay(lambda x: (sgd.zero_grad(), model(x).sum().backward(), sgd.step()))
        for _ in range(3):
            step(rc.ones(2, 64))
        return weakref.ref(model.weight.storage)

    train()  # compiles
    gc.disable()
    try:
        assert train()() is None
    finally:
        gc.enable()


def test_a_returned_gradient_is_the_parameters_own():
    weight = nn.Parameter([1.0])
    step = rc.replay(lambda: (setattr(weight, "grad", None), weight.sum().backward(), weight.grad)[2])
    assert all(step() is weight.grad for _ in range(4))


def test_an_argument_that_is_first_used_late_is_no_room_for_temporaries():
    def program(wrap):
        rc.manual_seed(0)
        weight, totals = rc.randn(8, 8), [rc.randn(8, 8) for _ in range(5)]
        step = wrap(lambda x, total: total.add_(((x + x) @ weight).tanh() @ (x * x)))
        return [step(rc.randn(8, 8), total).tolist() for total in totals]

    same_either_way(program)


@pytest.mark.parametrize("is_aliased", [False, True])
def test_a_host_step_that_writes_to_an_argument_only_now_and_then(is_aliased, python_runs):
    def body(x, y):
        rc.host_step(lambda: x.item() > 3 and x.clamp_(max=3))
        return x + y

    def program(wrap):
        step, xs = wrap(body), [rc.tensor([float(n)]) for n in range(7)]
        return [(step(x, x[:] if is_aliased else rc.ones(1)).item(), x.item()) for x in xs]

    assert same_either_way(program)[-1] == (6 if is_aliased else 4, 3)
    assert python_runs(body) == 7 + (7 if is_aliased else 2)


def test_what_was_set_before_a_host_step_raised_stays_set():
    def program(wrap):
        box, seen = types.SimpleNamespace(before=rc.zeros(()), after=rc.zeros(()), stage=0), []

        @wrap
        def step(x):
            box.before, box.stage = box.before + x, 1
            rc.host_step(lambda: 1 / (x.item() % 5))
            box.after, box.stage = box.after + x, 2

        for n in range(1, 13):
            box.stage = 0
            with contextlib.suppress(ZeroDivisionError):
                step(rc.tensor(float(n)))
            seen.append((box.before, box.after, box.stage))
        return [(before.item(), after.item(), stage) for before, after, stage in seen]

    assert same_either_way(program)[9] == (55, 40, 1)
