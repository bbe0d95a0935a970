import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import RAGGED, assert_close, check
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


@pytest.mark.parametrize("width", RAGGED)
def test_softmax(width):
    check(rc.softmax, reference.softmax, (3, 23, width))


@pytest.mark.parametrize("width", [9, 257])
def test_log_softmax(width):
    check(F.log_softmax, lambda x: np.log(reference.softmax(x)), (5, width))


def test_softmax_along_another_axis():
    check(lambda x: x.softmax(0), lambda x: reference.softmax(x, 0), (9, 4))


def test_softmax_is_stable_and_keeps_nan():
    found = rc.tensor([[1000.0, 1000.0, -np.inf], [0.0, np.nan, 1.0]]).softmax(-1).numpy()
    assert_close(found[0], [0.5, 0.5, 0])
    assert np.isnan(found[1]).all()


@pytest.mark.parametrize("width", RAGGED)
def test_layer_norm(width):
    check(lambda x, w, b: F.layer_norm(x, width, w, b), reference.layer_norm, (3, 23, width), (width,), (width,))


@pytest.mark.parametrize("width", RAGGED)
def test_rms_norm(width):
    check(lambda x, w: F.rms_norm(x, width, w, 0.1), lambda x, w: reference.rms_norm(x, w, 0.1), (67, width), (width,))


def test_layer_norm_over_two_axes_without_weights():
    check(
        lambda x: F.layer_norm(x, (3, 3)), lambda x: reference.layer_norm(x.reshape(5, 9)).reshape(5, 3, 3), (5, 3, 3)
    )


def test_softmax_along_a_middle_axis_of_long_rows():
    check(lambda x: x.softmax(1), lambda x: reference.softmax(x, 1), (3, 121, 52))
    check(lambda x: x.log_softmax(0), lambda x: np.log(reference.softmax(x, 0)), (9, 2, 9))
