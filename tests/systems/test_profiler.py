import pytest

import rmat_cl as rc


def launches(profile):
    return {name: count for name, (count, _) in profile.kernels.items()}


def test_launches_are_counted_and_timed_slowest_first():
    x = rc.ones(100_000)
    with rc.profile() as profile:
        y = x.exp() + x + x
    assert launches(profile) == {"exp": 1, "add": 2}
    times = [milliseconds for _, milliseconds in profile.kernels.values()]
    assert times == sorted(times, reverse=True)
    assert times[-1] > 0
    assert y[0].item() == pytest.approx(4.7182818)
    assert str(profile).splitlines()[-1].split()[:2] == ["total", "3"]


def test_replayed_launches_are_counted():
    x = rc.zeros(3)
    step = rc.replay(lambda: (x.add_(x.exp()), None)[1])
    step()
    step()
    with rc.profile() as profile:
        step()
        step()
    assert launches(profile) == {"exp_add_copy": 2}


def test_an_outer_profile_includes_an_inner_one():
    x = rc.ones(3)
    with rc.profile() as outer:
        x.exp()
        with rc.profile() as inner:
            x + x
    assert (launches(outer), launches(inner)) == ({"exp": 1, "add": 1}, {"add": 1})


def test_profiling_ends_with_its_block_even_after_an_error():
    with pytest.raises(ZeroDivisionError), rc.profile() as profile:
        raise ZeroDivisionError
    assert rc.ones(3).exp().numel() == 3
    assert launches(profile) == {}
    assert "total" in str(profile)
