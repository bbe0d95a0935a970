"""Binary spherical quantisation (Zhao, Xiong and Krähenbühl, arXiv:2406.07548), for training."""

import rmat_cl as rc
from rmat_cl import Tensor
from rmat_cl.nn import functional as F

LOSS_WEIGHTS = ("beta", "gamma0", "gamma", "zeta")  # their names in a tokenizer's config
LOG_FLOOR = 1e-8  # upstream adds it inside each logarithm


def quantise(
    latents: Tensor, beta: float, gamma0: float, gamma: float, zeta: float
) -> tuple[Tensor, Tensor]:
    """Codes of ±1/√bits that pass gradients straight through, and the quantiser's loss.

    With u = latents / |latents|, p = sigmoid(4 u / √bits) and H the entropies of all bits added up:

        loss = beta · mean |code − u|² + zeta · (gamma0 · mean H(p) − gamma · H(mean p))

    Args:
        latents: [batch, bars, bits].
        beta: The weight of the commitment loss, which draws u to its code.
        gamma0: That of each token's entropy, which makes its bits certain.
        gamma: That of the batch's entropy, which keeps all codes in use.
        zeta: That of both entropies.
    """
    scale = latents.shape[-1] ** -0.5
    unit = F.normalize(latents, dim=-1)
    nearest = rc.where(unit > 0, scale, -scale)
    codes = nearest + (unit - unit.detach()) * scale

    commitment = ((nearest - unit) ** 2).sum(-1).mean()
    chance = (4 * scale * unit).sigmoid().flatten(0, -2)  # that a bit is set, [tokens, bits]
    entropies = gamma0 * _entropy(chance).mean() - gamma * _entropy(chance.mean(0))
    return codes, beta * commitment + zeta * entropies


def _entropy(chance: Tensor) -> Tensor:
    """Of independent bits along the last axis, in nats."""
    other = 1 - chance
    return -(chance * (chance + LOG_FLOOR).log() + other * (other + LOG_FLOOR).log()).sum(-1)
