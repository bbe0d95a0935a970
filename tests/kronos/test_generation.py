"""Generation runs the model's own layers, in few launches."""

import pytest

import rmat_cl as rc
from rmat_cl.fusion.merging import make_persistent
from rmat_cl.runtime.recording import Recording, recording_into
from rmat_models.kronos import Kronos, KronosTokenizer
from rmat_models.kronos.decoding import CachedDecoder, Request


@pytest.mark.parametrize("paths", [1, 3])
def test_a_step_is_few_launches_and_on_a_gpu_one_kernel(tiny, schedule, paths):
    paths = min(paths, schedule.units)  # more would be sampled by smaller work-groups
    model = Kronos.from_pretrained(tiny / "model")
    tokenizer = KronosTokenizer.from_pretrained(tiny / "tokenizer")
    decoder = CachedDecoder(tokenizer, model, 32, Request(1, 9, 3, paths, 1.0, 0, 0.9))
    decoder.steps.fill_(-1)
    decoder.latest.zero_()
    for x in (decoder.times, *(part for cache in decoder.caches for part in cache)):
        x.zero_()
    with rc.no_grad(), recording_into(recording := Recording()):
        decoder._step()
    (segment,) = recording.segments
    assert len(segment.launches) == 5 * model.n_layers + 9
    make_persistent(recording)
    assert schedule.is_cpu or [launch.kernel.name for launch in segment.launches] == ["persistent"]
