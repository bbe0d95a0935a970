"""How to build each model, and what to call it on. A constructor gets those of its family's settings that it names."""

import functools
import inspect
import random
from typing import NamedTuple

import numpy as np

from .importing import load


class Sizes(NamedTuple):
    """Steps must be a multiple of 24, horizon of 12, and width of 16."""

    batch: int = 4
    steps: int = 48
    horizon: int = 12
    features: int = 6
    width: int = 16


def _made(kind, settings, own):
    named = inspect.signature(kind.__init__).parameters
    return kind(**{name: value for name, value in settings.items() if name in named} | own)


def _neuralforecast(lib, sizes, data, name, **own):
    batch, steps, horizon, features, width = sizes
    kind = getattr(load(f"neuralforecast.models.{NEURALFORECAST_FILES.get(name, name.lower())}", lib), name)
    settings = {"h": horizon, "input_size": steps, "n_series": features, "n_heads": 2, "n_head": 2}
    settings |= dict.fromkeys(["hidden_size", "encoder_hidden_size", "decoder_hidden_size", "lstm_hidden_size"], width)
    settings |= dict.fromkeys(["conv_hidden_size", "linear_hidden_size", "d_ff", "ff_dim", "d_core"], 2 * width)
    settings |= {"mlp_units": [[2 * width] * 2] * 3, "e_layers": 2, "patch_len": 12}
    has_future = kind.EXOGENOUS_FUTR and name not in ("NBEATSx", "TimeMixer")
    settings |= {"futr_exog_list": ["hour", "day"]} if has_future else {}
    settings |= {"loss": load("neuralforecast.losses.pytorch", lib).MAE()}
    model = _made(kind, settings | {"valid_loss": settings["loss"]}, own)
    series = features if kind.MULTIVARIATE else 1
    known = steps if kind.RECURRENT else steps + horizon
    future = data(batch, 2, known, series) if kind.MULTIVARIATE else data(batch, known, 2)
    windows = {"insample_y": data(batch, steps, series), "insample_mask": data(batch, steps, series) * 0 + 1}
    windows |= {"futr_exog": future if has_future else None, "hist_exog": None, "stat_exog": None}
    return model, lambda: model(windows)


def _pypots(lib, sizes, data, name, task="imputation", folder=None, kind=None, **own):
    batch, steps, horizon, features, width = sizes
    kind = getattr(load(f"pypots.{task}.{folder or name.lower()}.core", lib), kind or f"_{name}")
    losses = load("pypots.nn.modules.loss", lib)
    settings = {"n_steps": steps, "n_features": features, "n_pred_steps": horizon, "n_pred_features": features}
    settings |= dict.fromkeys(["d_model", "d_hidden", "rnn_hidden_size", "hidden_size", "d_embedding"], width)
    settings |= dict.fromkeys(["n_layers", "n_encoder_layers", "n_decoder_layers", "n_heads", "n_levels", "top_k"], 2)
    settings |= {"d_ffn": 2 * width, "d_k": width // 2, "d_v": width // 2, "factor": 3, "n_kernels": 3, "n_classes": 3}
    settings |= {"patch_size": 8, "patch_stride": 4, "kernel_size": 3, "seg_len": 6, "moving_avg_window_size": 5}
    settings |= {"dropout": 0.0, "attn_dropout": 0.0, "ORT_weight": 1, "MIT_weight": 1, "individual": False}
    settings |= {"apply_nonstationary_norm": True, "channel_independence": False, "downsampling_layers": 2}
    settings |= {"downsampling_window": 2, "training_loss": losses.MAE(), "validation_metric": losses.MSE()}
    model = _made(kind, settings, own)
    shape = batch, steps, features
    whole, seen = data(*shape), (data(*shape) > -1).float()
    gaps = data(*shape).abs()
    inputs = {"X": whole * seen, "missing_mask": seen, "deltas": gaps, "last_obs": whole}
    inputs |= {"forward": dict(inputs), "backward": {name: x.flip(1) for name, x in inputs.items()}}
    inputs |= {"X_ori": whole, "indicating_mask": 1 - seen, "X_filledLOCF": whole, "empirical_mean": data(features)}
    inputs |= {"X_pred": data(batch, horizon, features), "X_pred_missing_mask": seen[:, :horizon]}
    inputs |= {"cond_mask": seen, "observed_tp": gaps[..., 0].cumsum(1)}
    inputs |= {"intervals": dict.fromkeys(range(features), 1.0)}
    if name == "Koopa":
        model.backbone.init_mask_spectrum([(None, whole)])
    if name in CALLS:
        return model, lambda: CALLS[name](model, inputs)
    return model, lambda: model(inputs, calc_criterion=task != "classification")


def _qlib(lib, sizes, data, file, kind, layout="flat", **own):
    batch, steps, _, features, width = sizes
    kind = getattr(load(f"qlib.contrib.model.pytorch_{file}", lib), kind)
    settings = dict.fromkeys(["d_feat", "fea_dim", "num_input", "input_size", "n_input"], features)
    settings |= dict.fromkeys(["hidden_size", "d_model", "n_d", "n_a", "cnn_dim", "cnn_dim_1", "cnn_dim_2"], width)
    settings |= dict.fromkeys(["rnn_dim", "rnn_dim_1", "rnn_dim_2"], width)
    settings |= dict.fromkeys(["input_dim", "inp_dim"], steps * features)
    settings |= {"cnn_kernel_size": 3, "kernel_size": 3, "rnn_dups": 2, "rnn_layers": 2, "output_size": 1}
    settings |= {"num_channels": [width] * 3, "dropout": 0.0, "len_seq": steps, "n_hiddens": [width] * 2}
    x = data(*{"flat": (batch, features * steps), "steps": (batch, steps, features)}[layout])
    model = _made(kind, settings | {"device": x.device}, own)
    if file in CALLS:
        extra = data(batch, 3), data(batch, 5, 3), data(batch, width)
        return model, lambda: CALLS[file](model, x, *extra)
    return model, lambda: model(x)


def _igmtf(model, x, *_):
    """Its memory is three earlier days' encodings, in an array of objects as its trainer keeps them."""
    days = np.empty(3, object)
    for day in range(3):
        days[day] = model(x.roll(day + 1, 1), get_hidden=True).detach()
    means = model(x.roll(9, 1), get_hidden=True).detach()[:3]
    return model(x, train_hidden=days, train_hidden_day=means, k_day=2, n_neighbor=3)


def _rows(family, make, plain, **special):
    rows = {name: functools.partial(make, name=name) for name in plain.split()}
    rows |= {name: functools.partial(make, **{"name": name} | own) for name, own in special.items()}
    return {f"{family}/{name}": rows[name] for name in sorted(rows, key=str.lower)}


NEURALFORECAST_FILES = {"DilatedRNN": "dilated_rnn"}
CHANNELS_FIRST = "X_ori", "indicating_mask", "cond_mask"
CALLS = {
    "CRLI": lambda model, inputs: model(inputs, "generator"),
    "USGAN": lambda model, inputs: model(inputs, "generator"),
    "VaDER": lambda model, inputs: model(inputs, pretrain=True),
    "CSDI": lambda model, inputs: model(inputs | {name: inputs[name].mT for name in CHANNELS_FIRST}, True),
    "tabnet": lambda model, x, *_: model(x, x * 0 + 1),
    "hist": lambda model, x, concepts, *_: model(x, (concepts > 0).float()),
    "adarnn": lambda model, x, *_: model.forward_pre_train(x, len_win=1),
    "igmtf": _igmtf,
}
SCINET = {"n_stacks": 1, "n_groups": 1, "n_decoder_layers": 1, "d_hidden": 2, "concat_len": 0, "pos_enc": True}
MIXER = {"decomp_method": "moving_avg", "moving_avg": 5}
DIFFUSION = {"n_channels": 16, "d_time_embedding": 8, "d_feature_embedding": 4, "d_diffusion_embedding": 8}
DIFFUSION |= {
    "is_unconditional": False,
    "n_diffusion_steps": 5,
    "schedule": "quad",
    "beta_start": 1e-4,
    "beta_end": 0.5,
}
MODERN = {
    "downsampling_ratio": 2,
    "ffn_ratio": 2,
    "num_blocks": [1],
    "large_size": [7],
    "small_size": [3],
    "dims": [16],
}
MODERN |= {"small_kernel_merged": False, "backbone_dropout": 0, "head_dropout": 0, "use_multi_scale": False}
MODELS = _rows(
    "neuralforecast",
    _neuralforecast,
    """Autoformer BiTCN DeepAR DeepNPTS DilatedRNN DLinear GRU Informer iTransformer KAN LSTM MLP MLPMultivariate NBEATS
    NBEATSx NHITS NLinear PatchTST RMoK RNN SOFTS SOFTSSharp StemGNN TCN TFT TiDE TimeMixer TimeXer TSMixer TSMixerx
    VanillaTransformer XLinear""",
    FEDformer={"n_head": 8, "modes": 8},
    TimesNet={"top_k": 2, "num_kernels": 3},
)
MODELS |= _rows(
    "pypots",
    _pypots,
    "Autoformer BRITS DLinear ETSformer GRUD iTransformer MRNN PatchTST SegRNN TCN TimesNet Transformer",
    Crossformer={"win_size": 2},
    CRLI={"task": "clustering", "n_clusters": 2, "n_generator_layers": 1, "decoder_fcn_output_dims": [8]}
    | {"lambda_kmeans": 1},
    CSAI={"kind": "_BCSAI", "step_channels": 16, "consistency_weight": 0.1, "imputation_weight": 0.3},
    CSDI=DIFFUSION,
    FEDformer={"version": "Fourier", "modes": 8, "mode_select": "random", "n_heads": 8},
    FEDformerWavelets={"name": "FEDformer", "version": "Wavelets", "modes": 8, "mode_select": "random", "n_layers": 1},
    FiLM={"window_size": [8], "multiscale": [1, 2], "modes1": 8, "ratio": 0.5, "mode_type": 0},
    FITS={"cut_freq": 5},
    FreTS={"embed_size": 8},
    GPVAE={"input_dim": 6, "time_length": 48, "latent_dim": 4},
    HELIX={"d_pe": 8, "d_feature_embed": 4},
    ImputeFormer={"d_input_embed": 8, "d_learnable_embed": 8, "d_proj": 4, "n_temporal_heads": 2}
    | {"input_dim": 1, "output_dim": 1},
    Informer={"distil": False},
    Koopa={"n_seg_steps": 12, "d_dynamic": 16, "n_hidden_layers": 2, "n_blocks": 2, "multistep": False, "alpha": 0.2},
    MICN={"conv_kernel": [4, 6], "n_layers": 1},
    MixLinear={"task": "forecasting", "period_len": 6, "lpf": 3, "alpha": 0.5, "rank": 2},
    ModernTCN=MODERN,
    NonstationaryTransformer={"folder": "nonstationary_transformer", "d_projector_hidden": [16, 16]}
    | {"n_projector_hidden_layers": 2},
    Pyraformer={"window_size": [2, 2], "inner_size": 3},
    Reformer={"bucket_size": 4, "n_hashes": 2, "causal": False},
    RevIN_SCINet=SCINET | {"folder": "revinscinet"},
    SAITS={"diagonal_attention_mask": True},
    SCINet=SCINET,
    SeFT={"task": "classification", "n_seeds": 2, "max_timescale": 100},
    StemGNN={"n_stacks": 2, "dropout_rate": 0.0, "leaky_rate": 0.2},
    TEFN={"n_fod": 2},
    TiDE={"d_feature_encode": 4, "d_temporal_decoder_hidden": 8},
    TimeMixer=MIXER,
    TimeMixerPP={"channel_mixing": True, "channel_independence": True, "task_name": "imputation"},
    TKAN={"sub_kan_configs": [None], "sub_kan_output_dim": 4, "sub_kan_input_dim": 4},
    TOTEM={"block_hidden_size": 16, "num_residual_layers": 1, "res_hidden_size": 8, "embedding_dim": 8}
    | {"num_embeddings": 16, "commitment_cost": 0.25, "compression_factor": 4},
    TS2Vec={"task": "representation", "mask_mode": "all_true"},
    TSLANet={"mask_ratio": 0.4},
    USGAN={"lambda_mse": 1},
    VaDER={"task": "clustering", "d_input": 6, "n_clusters": 2, "d_rnn_hidden": 16, "d_mu_stddev": 4},
)
MODELS |= {
    f"qlib/{name}": functools.partial(_qlib, file=file, kind=kind, **own)
    for name, file, kind, own in [
        ("AdaRNN", "adarnn", "AdaRNN", {"layout": "steps", "trans_loss": "cosine", "n_output": 1}),
        ("ADD", "add", "ADDModel", {"dec_dropout": 0.0}),
        ("ALSTM", "alstm", "ALSTMModel", {}),
        ("GATs", "gats", "GATModel", {}),
        ("GRU", "gru", "GRUModel", {}),
        ("HIST", "hist", "HISTModel", {}),
        ("IGMTF", "igmtf", "IGMTFModel", {}),
        ("KRNN", "krnn", "KRNNModel", {}),
        ("Localformer", "localformer", "Transformer", {}),
        ("LSTM", "lstm", "LSTMModel", {}),
        ("MLP", "nn", "Net", {}),
        ("Sandwich", "sandwich", "SandwichModel", {}),
        ("SFM", "sfm", "SFM_Model", {}),
        ("TabNet", "tabnet", "TabNet", {"n_steps": 3}),
        ("TCN", "tcn", "TCNModel", {}),
        ("TRA", "tra", "RNN", {"layout": "steps", "rnn_arch": "LSTM"}),
        ("Transformer", "transformer", "Transformer", {}),
    ]
}
NAMES = list(MODELS)


def _float_tensors(value, lib):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [x for item in items for x in _float_tensors(item, lib)]
    return [value] if isinstance(value, lib.Tensor) and value.dtype == lib.float32 else []


def build(name, lib, device=None, sizes=None):
    """The model, in train mode but without dropout, and a function that runs it and lists its float outputs.

    Args:
        name: One of NAMES.
        lib: The module rmat_cl or torch.
        device: Where the model and its inputs go.
        sizes: By default, small ones.
    """
    draws = np.random.default_rng(0)

    def data(*shape):
        return lib.tensor(draws.standard_normal(shape, np.float32), device=device)

    for seed in (random.seed, np.random.seed, lib.manual_seed):
        seed(0)
    model, run = MODELS[name](lib, sizes or Sizes(), data)
    if device is not None:
        model.to(device)
    for module in model.modules():
        if type(module).__name__.startswith("Dropout"):
            module.p = 0.0
        elif isinstance(getattr(module, "dropout", None), float):
            module.dropout = 0.0
    return model, lambda: _float_tensors(run(), lib)
