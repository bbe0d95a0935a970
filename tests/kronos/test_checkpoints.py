import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file

from rmat_cl import nn
from rmat_models.forecasting.checkpoints import CONFIG, WEIGHTS
from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer, hub

NETWORKS = {"model": Kronos, "tokenizer": KronosTokenizer}
COMMIT = "c" * 40


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny / "model", tmp_path / "copy")


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert found[name].dtype == array.dtype
        assert np.array_equal(found[name], array)


def arrays_of(network):
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


@pytest.mark.parametrize("part", NETWORKS)
def test_saving_gives_back_upstreams_files(tiny, tmp_path, part):
    NETWORKS[part].from_pretrained(tiny / part).save_pretrained(tmp_path)
    assert_same_arrays(load_file(tmp_path / WEIGHTS), load_file(tiny / part / WEIGHTS))
    config = json.loads((tiny / part / CONFIG).read_text())
    assert json.loads((tmp_path / CONFIG).read_text()) == config | {"rmat_cl": {"format": 1}}


@pytest.mark.parametrize("part", NETWORKS)
def test_an_mql5_folder_goes_there_and_back(tiny, tmp_path, part):
    network = NETWORKS[part].from_pretrained(tiny / part)
    network.save_mql5(tmp_path)
    loaded = NETWORKS[part].from_pretrained(tmp_path)
    assert_same_arrays(arrays_of(loaded), arrays_of(network))
    assert loaded.n_heads == 2


def test_the_mql5_layout(predictor, tmp_path):
    predictor.tokenizer.save_mql5(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    entry = {"file": "embed_weight.bin", "shape": [64, 6], "dtype": "float32", "count": 384}
    assert manifest["tensors"]["embed.weight"] == entry
    assert manifest["total_params"] == sum(path.stat().st_size for path in tmp_path.glob("*.bin")) // 4
    assert np.array_equal(
        np.fromfile(tmp_path / entry["file"], "<f4"), predictor.tokenizer.embed.weight.numpy().ravel()
    )
    assert np.fromfile(tmp_path / "tokenizer_bsq_group_codebook.bin", "<f4")[4:8].tolist() == [-1, -1, -1, 1]


def test_fixed_time_tables_keep_upstreams_names(predictor, tmp_path):
    Kronos(**predictor.model.config | {"learn_te": False}).save_pretrained(tmp_path)
    assert "time_emb.hour_embed.emb.weight" in load_file(tmp_path / WEIGHTS)
    assert Kronos.from_pretrained(tmp_path).config["learn_te"] is False


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d_model": 10**12}, "expects d_model = 1000000000000, but its weights have 104"),
        ({"n_layers": 3}, "expects n_layers = 3, but its weights have 2"),
        ({"n_heads": "2); kernel"}, "expects n_heads"),
        ({"rmat_cl": {"format": 2}}, "upgrade rmat-cl"),
        ({"rmat_cl": {"trained_until": "soon"}}, "soon"),
        ({"rmat_cl": {"clock_marks": 5}}, "clock_marks should be a list"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(copy, change, message):
    edit_json(copy / CONFIG, lambda config: config.update(change))
    with pytest.raises(ValueError, match=message):
        Kronos.from_pretrained(copy)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("head.proj_s2.bias", np.zeros(3, np.float32), r"head.proj_s2.bias.*1024"),
        ("head.proj_s2.bias", None, "head.proj_s2.bias"),
        ("head.proj_s2.bias", np.full(1024, np.nan, np.float32), "head.proj_s2.bias is not finite"),
        ("surplus", np.zeros(3, np.float32), "surplus"),
        ("norm.weight", np.zeros((), np.float32), "impossible shapes"),
    ],
)
def test_weights_that_do_not_fit_are_refused(copy, name, value, message):
    arrays = load_file(copy / WEIGHTS) | {name: value}
    save_file({name: array for name, array in arrays.items() if array is not None}, copy / WEIGHTS)
    with pytest.raises(ValueError, match=message):
        Kronos.from_pretrained(copy)


@pytest.mark.parametrize(("name", "message"), [(WEIGHTS, "not a whole safetensors file"), (CONFIG, "not valid JSON")])
def test_a_truncated_file_is_refused(copy, name, message):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=message):
        Kronos.from_pretrained(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"file": "../outside.bin"}, "points outside its folder"),
        ({"shape": [10**6, 10**6]}, "should hold 4,000,000,000,000 bytes"),
        ({"shape": [-64, -6]}, "impossible shape"),
        ({"file": None}, "should map 'tensors'"),
    ],
)
def test_a_bad_manifest_is_refused(predictor, tmp_path, change, message):
    predictor.tokenizer.save_mql5(tmp_path / "mql5")
    shutil.copy(tmp_path / "mql5/embed_weight.bin", tmp_path / "outside.bin")
    edit_json(tmp_path / "mql5/manifest.json", lambda manifest: manifest["tensors"]["embed.weight"].update(change))
    with pytest.raises(ValueError, match=message):
        KronosTokenizer.from_pretrained(tmp_path / "mql5")


def test_wrong_folders_are_named(predictor, tiny, copy):
    with pytest.raises(ValueError, match="swapped"):
        Kronos.from_pretrained(tiny / "tokenizer")
    with pytest.raises(ValueError, match="in that order"):
        KronosPredictor(predictor.tokenizer, predictor.model)
    with pytest.raises(ValueError, match=r"10 \+ 10 bits, but this tokenizer makes 10 \+ 6"):
        KronosPredictor(predictor.model, KronosTokenizer(**predictor.tokenizer.config | {"s2_bits": 6}))
    with pytest.raises(ValueError, match="does not come with a tokenizer"):
        KronosPredictor.from_pretrained(copy)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        Kronos.from_pretrained(str(copy / "missing"))
    (copy / WEIGHTS).rename(copy / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"expected config.json and model.safetensors.*pytorch_model.bin"):
        Kronos.from_pretrained(copy)


def test_absurd_sizes_are_refused_before_any_allocation(predictor):
    with pytest.raises(ValueError, match="s1_bits must be a whole number from 1 to 15, not 40"):
        Kronos(**predictor.model.config | {"s1_bits": 40})


@pytest.mark.parametrize(("name", "context"), [("mini", 2048), ("small", 512), ("base", 512)])
def test_published_sizes_know_their_context_and_training_period(predictor, name, context):
    with nn.uninitialized():
        model = Kronos(**predictor.model.config | hub.PUBLISHED[f"NeoQuasar/Kronos-{name}"].sizes)
    assert model.max_context == context
    assert f"{model.trained_until:%B %Y}" == "June 2024"


@pytest.fixture
def local_hub(tiny, tmp_path, monkeypatch):
    """A stand-in for the hub on this machine, with the tiny checkpoint under every published name."""
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            _, owner, name, _, revision, file = [*self.path.split("/"), *[""] * 4][:6]
            found = owner == "NeoQuasar" and revision in ("main", "v1", COMMIT)
            body = (tiny / ("tokenizer" if "Tokenizer" in name else "model") / file).read_bytes() if found else b""
            self.send_response(200 if found else 403)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield requests
        server.shutdown()


@pytest.mark.parametrize(
    ("given", "model", "tokenizer"),
    [
        ((), "Kronos-small", "Kronos-Tokenizer-base"),
        (["NeoQuasar/Kronos-mini"], "Kronos-mini", "Kronos-Tokenizer-2k"),
        (["NeoQuasar/Kronos-base"], "Kronos-base", "Kronos-Tokenizer-base"),
    ],
)
def test_a_published_name_brings_its_own_tokenizer(local_hub, predictor, given, model, tokenizer):
    loaded = KronosPredictor.from_pretrained(*given)
    assert {path.split("/")[2] for path in local_hub} == {model, tokenizer}
    assert_same_arrays(arrays_of(loaded.model), arrays_of(predictor.model))


def test_a_revision_is_fetched_once(local_hub):
    Kronos.from_pretrained("NeoQuasar/Kronos-small", revision="v1")
    assert local_hub[0] == "/NeoQuasar/Kronos-small/resolve/v1/config.json"
    local_hub.clear()
    Kronos.from_pretrained("NeoQuasar/Kronos-small", revision=COMMIT)
    Kronos.from_pretrained("NeoQuasar/Kronos-small", revision="v1", local_files_only=True)
    assert local_hub == []


def test_a_failed_download_names_the_model_the_cause_and_the_way_out(local_hub):
    with pytest.raises(OSError, match=r"someone/refused .*403.* in a folder and name that folder"):
        Kronos.from_pretrained("someone/refused")
