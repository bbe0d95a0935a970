"""The fine-tuning loss, and one optimiser step on it."""

from typing import Any

from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor, nn, optim
from rmat_cl import distributed as dist
from rmat_cl.nn import functional as F

from ..runs.folder import section
from ..runs.ranks import Arrays
from .model import Kronos
from .tokenizer import KronosTokenizer

BETAS = (0.9, 0.95)
WEIGHT_DECAY = 0.1
MAX_GRADIENT_NORM = 3.0


class Trainer:
    """Trains `model` on the last `horizon` bars of each window. The tokenizer stays frozen.

    Windows are normalised bars [windows, bars, 6] and their time stamps [windows, bars, 5].

    Args:
        tokenizer: Turns the bars into tokens.
        model: The predictor, which is changed in place.
        horizon: The bars at the end of each window that the loss counts.
        lr: The learning rate, until `set_learning_rate` changes it.
    """

    def __init__(self, tokenizer: KronosTokenizer, model: Kronos, horizon: int, lr: float) -> None:
        self.tokenizer = tokenizer
        self.model = model
        self.horizon = horizon
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        dist.broadcast_parameters(model)
        self.optimizer = optim.AdamW(self.parameters, lr=lr, betas=BETAS, weight_decay=WEIGHT_DECAY)

    def loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """The mean cross-entropy of the two halves of each counted token, in nats."""
        s1, s2 = self.tokenizer.encode(bars, half=True)
        s1_targets = s1[:, -self.horizon :]
        s2_targets = s2[:, -self.horizon :]
        s1_logits, s2_logits = self.model(s1[:, :-1], s2[:, :-1], stamps[:, :-1], s1_targets)
        s1_loss = F.cross_entropy(s1_logits.flatten(0, 1), s1_targets.flatten())
        s2_loss = F.cross_entropy(s2_logits.flatten(0, 1), s2_targets.flatten())
        return (s1_loss + s2_loss) / 2

    def step(self, bars: NDArray[Any], stamps: NDArray[Any], share: float = 1.0) -> Tensor:
        """One optimiser step on this rank's `share` of a batch. Gives the loss before it."""
        return self._step(*self._upload(bars, stamps), share=share)

    @rc.replay
    def _step(self, bars: Tensor, stamps: Tensor, *, share: float) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(bars, stamps)
        loss.backward()
        dist.average_gradients(self.parameters, share)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.optimizer.step()
        return loss

    def score(self, bars: NDArray[Any], stamps: NDArray[Any]) -> float:
        with rc.no_grad():
            return float(self.loss(*self._upload(bars, stamps)).item())

    def _upload(self, *arrays: NDArray[Any]) -> list[Tensor]:
        return [rc.tensor(array, device=self.model.device) for array in arrays]

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.param_groups[0]["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: Arrays) -> None:
        self.model.load_state_dict(section(state, "model"))
        self.optimizer.load_state_dict(section(state, "optimizer"))
