"""A replayed function gives what the plain one gives, whatever Python state it reads or changes."""

import copy
import dataclasses
import enum
import functools
import itertools
import operator
import random
import sys
import time
import types

import numpy as np
import pytest

import rmat_cl as rc
from replaying import notices, same_either_way
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("np.random", lambda _: np.random.randint(1000)),  # noqa: NPY002
        ("random.random", lambda _: random.random()),
        ("sources.generator", lambda sources: sources.generator.random()),
        ("sources.batches", lambda sources: next(sources.batches)),
        ("sources.batches", lambda sources: sum(n for n, _ in zip(sources.batches, "ab", strict=False))),
        ("sources.stack", lambda sources: sources.stack.pop()),
        ("host", lambda _: rc.randperm(9)[0]),
    ],
)
def test_what_is_drawn_on_the_host_is_drawn_anew(name, draw, caplog):
    def program(wrap):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        rc.manual_seed(0)
        found = types.SimpleNamespace(generator=np.random.default_rng(0), batches=itertools.count(), stack=[*range(20)])
        step = wrap(lambda x, sources: x + draw(sources))
        return [step(rc.zeros(()), found).item() for _ in range(20)]

    assert len(set(same_either_way(program))) > 5
    [notice] = notices(caplog)
    assert name in notice


def test_the_clock_and_the_terminal_are_reached_at_every_call(capsys):
    clock = rc.replay(lambda: time.perf_counter_ns())
    assert len({clock() for _ in range(5)}) == 5
    talk = rc.replay(lambda x: print(x.shape))
    for _ in range(5):
        talk(rc.ones(2))
    assert capsys.readouterr().out == "(2,)\n" * 5


class Trainer:
    def __init__(self, every):
        self.n, self.every = 0, every
        self.new_fold(0)

    def new_fold(self, seed):
        rc.manual_seed(seed)
        self.model = nn.Linear(3, 1)
        self.opt = optim.SGD(self.model.parameters(), lr=0.1)

    def step(self, x):
        self.model(x).square().mean().backward()
        if self.every > 1:
            self.n += 1
        if self.n % self.every == 0:
            self.opt.step()
            self.opt.zero_grad()


@pytest.mark.parametrize("every", [1, 4])
def test_a_trainer_counts_steps_and_changes_models(every, caplog, python_runs):
    def program(wrap):
        trainer = type("Wrapped", (Trainer,), {"step": wrap(Trainer.step)})(every)
        weights = []
        for fold in (1, 2):
            trainer.new_fold(fold)
            for epoch in range(12):
                trainer.epoch = epoch  # which the step does not read
                trainer.step(rc.randn(4, 3))
            weights.append(trainer.model.weight.tolist())
        return weights, trainer.n

    same_either_way(program)
    assert ["`self.n`" in notice for notice in notices(caplog)] == [True] * (every > 1)
    assert every > 1 or python_runs(Trainer.step) <= 24 + 6


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Config:
    shared = 1.0

    def __init__(self):
        self.scale = self._hidden = self.layer1 = self.NULL_SCALE = 1.0
        self.table = {"scale": [1.0]}
        self.array = np.ones(3)
        self.slotted = Slotted()

    @property
    def hidden(self):
        return self._hidden

    def __getitem__(self, key):
        return self.table[key][0]

    def method(self):
        return 1.0


SCALE = 1.0
SCALE_OF = operator.attrgetter("scale")


def helper():
    return SCALE


def rebind_global(config, value):
    global SCALE
    SCALE = value


def set_scale(config, value):
    config.scale = value


def set_item(config, value):
    config.table["scale"][0] = value


STATE = {
    "attribute": (lambda c: c.scale, set_scale),
    "item": (lambda c: c.table["scale"][0], set_item),
    "operator": (lambda c: c["scale"], set_item),
    "global": (lambda c: helper(), rebind_global),
    "module": (lambda c, module=sys.modules[__name__]: module.SCALE, rebind_global),
    "property": (lambda c: c.hidden, lambda c, v: setattr(c, "_hidden", v)),
    "slot": (lambda c: c.slotted.scale, lambda c, v: setattr(c.slotted, "scale", v)),
    "class": (lambda c: c.shared, lambda c, v: setattr(Config, "shared", v)),
    "shadowed": (lambda c: c.shared, lambda c, v: setattr(c, "shared", v)),
    "method": (lambda c: c.method(), lambda c, v: setattr(c, "method", lambda: v)),
    "computed name": (lambda c: getattr(c, f"layer{len(c.table)}"), lambda c, v: setattr(c, "layer1", v)),
    "new name": (lambda c: getattr(c, "extra", 1.0), lambda c, v: setattr(c, "extra", v)),
    "optional": (lambda c: getattr(c.slotted, "scale", 2 * c.shared), lambda c, v: setattr(c.slotted, "scale", v)),
    "name in capitals": (lambda c: c.NULL_SCALE, lambda c, v: setattr(c, "NULL_SCALE", v)),
    "getter": (lambda c: SCALE_OF(c), set_scale),
    "vars": (lambda c: vars(c)["scale"], set_scale),
    "array": (lambda c: float(c.array.mean()), lambda c, v: c.array.fill(v)),
    "uploaded": (lambda c: rc.tensor(c.array)[0], lambda c, v: c.array.fill(v)),
    "partial": (lambda c: functools.partial(max, c.scale)(0), set_scale),
}


@pytest.mark.parametrize("name", STATE)
def test_a_value_that_first_changes_at_call_250(name, monkeypatch, caplog, python_runs):
    monkeypatch.setitem(globals(), "SCALE", 1.0)
    monkeypatch.setattr(Config, "shared", 1.0)
    read, write = STATE[name]

    def body(x, config):
        return x * read(config)

    step, config, x = rc.replay(body), Config(), rc.ones(())
    results = [step(x, config) for _ in range(249)]
    write(config, 3.0)
    results += [step(x, config) for _ in range(5)]
    assert [y.item() for y in results[245:]] == [1] * 4 + [3] * 5
    assert python_runs(body) == 4
    assert notices(caplog) == []


def test_a_learning_rate_as_an_argument():
    def program(wrap):
        weight = nn.Parameter([0.0])
        sgd = optim.SGD([weight], lr=5.0)

        @wrap
        def step(lr):
            sgd.param_groups[0]["lr"] = lr
            sgd.zero_grad()
            weight.sum().backward()
            sgd.step()

        return [(step(lr), weight.item())[1] for lr in [0.1, 1, 0.1, 0.1, 0.1, 0.1, 1, 1, 1, 0.1]]

    assert same_either_way(program)[:4] == pytest.approx([-0.1, -1.1, -1.2, -1.3])


def test_a_rate_that_is_read_after_its_schedule_steps():
    def program(wrap):
        sgd = optim.SGD([nn.Parameter([0.0])], lr=1.0)
        schedule = optim.lr_scheduler.StepLR(sgd, step_size=10, gamma=0.5)
        step = wrap(lambda x: (schedule.step(), x * schedule.get_last_lr()[0])[1])
        return [step(rc.ones(())).item() for _ in range(12)]

    assert same_either_way(program)[8:] == [1, 0.5, 0.5, 0.5]


def test_steps_that_set_the_mode_are_replayed(python_runs):
    model = nn.Sequential(nn.Dropout(1.0))

    def train(x):
        return model.train()(x)

    def test(x):
        return model.eval()(x)

    steps = [rc.replay(train), rc.replay(test)]
    assert [(step(rc.ones(())).item(), model.training) for step in steps * 9] == [(0, True), (1, False)] * 9
    assert python_runs(train) <= 3


def by_attribute(model, flag):
    for parameter in model.parameters():
        parameter.requires_grad = flag


def by_method(model, flag):
    model.requires_grad_(flag)


@pytest.mark.parametrize("thaw", [by_attribute, by_method])
@pytest.mark.parametrize("freeze", [by_attribute, by_method])
def test_a_step_that_freezes_its_critic_for_a_while(freeze, thaw, caplog):
    def program(wrap):
        rc.manual_seed(0)
        actor, critic = nn.Linear(1, 1), nn.Linear(1, 1)

        @wrap
        def step(x):
            actor.zero_grad()
            freeze(critic, False)
            critic(actor(x)).sum().backward()
            count = sum(parameter.requires_grad for parameter in critic.parameters())
            thaw(critic, True)
            return count

        seen = []
        for n in range(20):
            if n % 2 and n > 10:
                critic.requires_grad_(False)
            seen.append((step(rc.ones(1)), critic.weight.requires_grad, critic.weight.grad, actor.weight.grad.item()))
        return seen

    same_either_way(program)
    assert notices(caplog) == []


def test_a_change_after_one_that_did_not_matter():
    config, x = Config(), rc.ones(())
    step = rc.replay(lambda: x * config.scale)
    for n in range(8):
        config.layer1 = n
        step()
    config.scale = 2.0
    assert step().item() == 2


def test_one_attribute_in_place_of_another():
    config = types.SimpleNamespace(unread=1.0)
    step = rc.replay(lambda: rc.ones(()) * getattr(config, "scale", 1.0))
    assert [step().item() for _ in range(4)] == [1] * 4
    del config.unread
    config.scale = 2.0
    assert step().item() == 2


def test_an_optional_setting_leaves_other_attributes_free(python_runs):
    trainer = types.SimpleNamespace(config=Config(), epoch=0, batches=iter([]))

    def body(x):
        return x * getattr(trainer.config, "gain", -trainer.config.scale)

    step = rc.replay(body)
    for trainer.epoch in range(6):
        assert step(rc.ones(())).item() == -1
    assert python_runs(body) == 2


def test_an_attribute_of_an_enum_member():
    Mode = enum.Enum("Mode", ["GIVEN", "NAMED"])
    Mode.GIVEN.scale = Mode.NAMED.scale = 1.0
    given = rc.replay(lambda mode: rc.ones(()) * mode.scale)
    named = rc.replay(lambda: rc.ones(()) * Mode.NAMED.scale)
    assert [given(Mode.GIVEN).item() + named().item() for _ in range(4)] == [2] * 4
    Mode.GIVEN.scale = Mode.NAMED.scale = 3.0
    assert (given(Mode.GIVEN).item(), named().item()) == (3, 3)


def test_the_notice_names_the_call_and_not_its_insides(caplog):
    config = Slotted()
    step = rc.replay(lambda x: x * copy.copy(config).scale)
    for _ in range(3):
        step(rc.ones(()))
    [notice] = notices(caplog)
    assert "`copy.copy`" in notice


def test_the_notice_names_a_modules_attribute(caplog):
    class Counting(nn.Module):
        def __init__(self):
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    model = rc.replay(Counting())
    assert [model(rc.ones(())).item() for _ in range(12)] == [*range(1, 13)]
    assert notices(caplog) == ["Counting runs without replay: `self.calls` keeps changing."]


def test_replay_resumes_once_a_value_settles(python_runs):
    config = Config()

    def body(x):
        return x * config.scale

    step, x = rc.replay(body), rc.ones(())
    for n in range(300):
        config.scale = min(n, 30) / 30
        y = step(x)
    assert y.item() == 1
    assert python_runs(body) < 80


def test_a_decorated_method_of_a_class_with_slots_is_replayed(python_runs):
    class Scale(Slotted):
        __slots__ = ()

        @rc.replay
        @rc.no_grad()
        def apply(self, x):
            return x * self.scale

    layer = Scale()
    assert [layer.apply(rc.ones(())).item() for _ in range(5)] == [1] * 5
    layer.scale = 2.0
    assert layer.apply(rc.ones(())).item() == 2
    assert python_runs(Scale.apply) == 3


def test_namespaces_that_are_compared_whole():
    config, default = types.SimpleNamespace(scale=1), types.SimpleNamespace(scale=1)
    step = rc.replay(lambda x: x * (config == default))
    assert [step(rc.ones(())).item() for _ in range(4)] == [1] * 4
    config.scale = 2
    assert step(rc.ones(())).item() == 0


def test_the_tracer_of_a_debugger_is_put_back():
    def tracer(frame, event, argument):
        return None

    outer = sys.gettrace()
    sys.settrace(tracer)
    try:
        rc.replay(F.relu)(rc.ones(1))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(outer)
