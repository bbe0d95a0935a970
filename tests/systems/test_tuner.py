"""The tuner keeps only right and faster tiles, ends in time, and trusts no file."""

import json
import math
import operator
from types import SimpleNamespace

import numpy as np
import pytest

import rmat_cl as rc
from reference import assert_close
from rmat_cl.launch.tuning import choices_of, default_tuning, following, tuning
from rmat_cl.launch.tuning.candidates import CANDIDATES
from rmat_cl.launch.tuning.stored import Entry, encode, own_file
from rmat_cl.tuner import search, trials
from rmat_models.cli import main

FIELD = "gpu_gemm.small"
FIRST, SECOND, THIRD = CANDIDATES[FIELD]


@pytest.fixture
def restart(tmp_path, monkeypatch):
    """Gives a GPU as a new process would see it, with its tuning files in a folder of the test's."""
    monkeypatch.setenv("RMAT_CL_TUNING", str(tmp_path / "tuning"))
    native = rc.current_device()
    yield lambda: rc.set_device(rc.Device(native.handle, "gpu"))
    rc.set_device(native)


@pytest.fixture
def bench(restart, monkeypatch):
    """A device on which tiles take the `times` and give the `errors` of a table. A check takes `compiling` s."""
    device = restart()
    bench = SimpleNamespace(device=device, default=tuning(device).gpu_gemm.small)
    vars(bench).update(times={}, errors={}, compiling=0, now=0)

    def run():
        bench.now += bench.compiling / 2
        error = bench.errors.get(tuning(device).gpu_gemm.small, 0)
        if isinstance(error, Exception):
            raise error
        return [rc.tensor([1.0 + error], device=rc.devices()[0])]

    work = trials.Work(run, lambda results: [(results[0], np.ones(1))])
    monkeypatch.setattr(search, "trials_of", lambda _: [trials.Trial(FIELD, "Small products", lambda: work)])
    monkeypatch.setattr(search._Contest, "_time", lambda self, tile, others: bench.times.get(tile, 10))
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: bench.now))
    return bench


def test_the_fastest_right_tile_is_kept_for_later_processes(bench, restart):
    bench.times = {FIRST: 8, SECOND: 1, THIRD: 5}
    bench.errors = {SECOND: 1e-4}
    (outcome,), _ = rc.tuner.tune()
    assert (outcome.best, outcome.speedup, outcome.tried, outcome.wrong) == (THIRD, 2, 4, [SECOND])
    assert tuning(bench.device).gpu_gemm.small == tuning(restart()).gpu_gemm.small == THIRD
    rc.tuner.reset()
    assert choices_of(restart()) == {}


def test_noise_does_not_replace_the_default(bench):
    bench.times = {FIRST: 9.8}
    rc.tuner.tune()
    assert choices_of(bench.device) == {}


@pytest.mark.parametrize("fault", [math.nan, rc.CompileError("no")])
def test_a_faulty_default_gives_way_to_a_slower_tile(bench, fault, capsys):
    bench.times = dict.fromkeys(CANDIDATES[FIELD], 50)
    bench.errors = {bench.default: fault}
    assert main(["tune"]) == 0
    assert "replaced the default" in capsys.readouterr().out
    assert choices_of(bench.device) == {FIELD: FIRST}


def test_the_command_fails_if_no_tile_is_right(bench, capsys):
    bench.errors = dict.fromkeys([bench.default, *CANDIDATES[FIELD]], 1)
    assert main(["tune"]) == 1
    assert "no tiling gave right results" in capsys.readouterr().err


def test_a_slow_compiler_leaves_tiles_untried(bench):
    bench.compiling = 35
    bench.times = {FIRST: 5, THIRD: 1}
    (outcome,), _ = rc.tuner.tune()
    assert (outcome.best, outcome.tried, outcome.untried) == (FIRST, 2, 2)
    assert bench.now < 120


def test_another_drivers_entry_survives(bench):
    path = own_file(bench.device)
    path.parent.mkdir()
    path.write_bytes(encode([Entry.of(bench.device, {FIELD: FIRST})._replace(driver="older")]))
    rc.tuner.tune()
    assert [one["driver"] for one in json.loads(path.read_text())["devices"]] == [bench.device.driver, "older"]


def edited(**changes):
    return lambda entry: encode([entry._replace(**changes)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda entry: encode([entry])[:-9], "not valid JSON"),
        (lambda entry: bytes(200), "not valid JSON"),
        (lambda entry: b"[" * 100_000, "not valid JSON"),
        (lambda entry: b" " * 2**21, "too large"),
        (lambda entry: b'{"a": 1}', "not a tuning file"),
        (lambda entry: encode([entry]).replace(b'"format": 1', b'"format": 2'), "format 2"),
        (lambda entry: encode([]), "lists no device"),
        (edited(name="Radeon"), "made for the device 'Radeon'"),
        (edited(driver="older"), "made for the driver 'older'"),
        (edited(choices=[1]), "lacks its name"),
    ],
)
def test_a_damaged_or_foreign_file_is_ignored_with_one_message(restart, caplog, content, cause):
    device = restart()
    path = own_file(device)
    path.parent.mkdir()
    path.write_bytes(content(Entry.of(device, {FIELD: FIRST})))
    assert tuning(device).gpu_gemm == default_tuning(device).gpu_gemm
    assert choices_of(device) == {}
    (message,) = caplog.messages
    assert str(path) in message and cause in message


@pytest.mark.parametrize("stale", [{"gemv.group": 1}, {"gpu_gemm.large": [32, 32, 0, 4, 4, 1]}])
def test_a_choice_that_is_not_offered_costs_no_other(restart, caplog, stale):
    device = restart()
    own_file(device).parent.mkdir()
    own_file(device).write_bytes(encode([Entry.of(device, stale | {FIELD: FIRST})]))
    assert choices_of(device) == {FIELD: FIRST}
    (message,) = caplog.messages
    assert f"does not offer {json.dumps(stale)}" in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_notepad_saved_is_read(restart, encoding):
    device = restart()
    own_file(device).parent.mkdir()
    own_file(device).write_text(encode([Entry.of(device, {FIELD: FIRST})]).decode(), encoding, newline="\r\n")
    assert choices_of(device) == {FIELD: FIRST}


def test_every_candidate_names_a_field():
    record = default_tuning(rc.current_device())
    assert all(type(operator.attrgetter(name)(record)) is type(values[0]) for name, values in CANDIDATES.items())


def real_trials():
    """On a GPU all of them; a CPU compiles too slowly for the attention's."""
    for name, values in CANDIDATES.items():
        if name.startswith("gpu_gemm") or (name.startswith("gpu_") and rc.current_device().kind == "gpu"):
            yield from ((name, value) for value in values)


@pytest.mark.slow
def test_the_candidates_give_right_results():
    native = rc.current_device()
    device = rc.set_device(native, "gpu")
    rc.set_device(native)
    a, b = np.random.default_rng(0).standard_normal((2, 132, 100), np.float32)
    for name, value in real_trials():
        with following(device, dict.fromkeys(trials.GEMM_TILES if "gemm" in name else [name], value)):
            if "gemm" in name:
                assert_close(rc.tensor(a, device=device) @ rc.tensor(b, device=device).T, a.astype(float) @ b.T)
                continue
            work = next(trial for trial in trials.trials_of(device) if trial.field == name).make()
            for found, expected in work.compare([result.numpy() for result in work.run()]):
                assert_close(found, expected)


@pytest.mark.slow
def test_the_command_tunes_the_real_device(restart, capsys):
    rc.set_device(rc.Device(rc.current_device().handle))
    assert main(["tune"]) == 0
    printed = capsys.readouterr().out
    assert "tried" in printed and "failed" not in printed
    assert choices_of(rc.Device(rc.current_device().handle)) == choices_of(rc.current_device())
