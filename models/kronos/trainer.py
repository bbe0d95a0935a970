"""The fine-tuning losses of the predictor and of the tokenizer, and an optimiser step on either."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor, nn, optim
from rmat_cl import distributed as dist
from rmat_cl.nn import functional as F

from ..runs.folder import section
from ..runs.ranks import Arrays
from .model import Kronos
from .pretrained import Pretrained
from .quantiser import LOSS_WEIGHTS
from .tokenizer import KronosTokenizer

# As in upstream's fine-tuning.
WEIGHT_DECAY = 0.1
BETAS = (0.9, 0.95)
MAX_GRADIENT_NORM = 3.0
TOKENIZER_BETAS = (0.9, 0.999)
TOKENIZER_MAX_GRADIENT_NORM = 2.0


class NetworkTrainer(ABC):
    """AdamW steps on windows: normalised bars [windows, bars, 6] and stamps [windows, bars, 5].

    Args:
        network: What is trained, in place.
        horizon: The bars at the end of a window that are held out in validation.
        lr: The learning rate, until `set_learning_rate` changes it.
        betas: AdamW's.
        max_gradient_norm: Where the gradient is clipped.
    """

    def __init__(
        self,
        network: Pretrained,
        horizon: int,
        lr: float,
        betas: tuple[float, float],
        max_gradient_norm: float,
    ) -> None:
        self.network = network
        self.horizon = horizon
        self.max_gradient_norm = max_gradient_norm
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        dist.broadcast_parameters(network)
        self.optimizer = optim.AdamW(self.parameters, lr=lr, betas=betas, weight_decay=WEIGHT_DECAY)

    @abstractmethod
    def loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """What a step lowers."""

    def held_out_loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """What validation scores. It counts the last `horizon` bars alone."""
        return self.loss(bars, stamps)

    def step(self, bars: NDArray[Any], stamps: NDArray[Any], share: float = 1.0) -> Tensor:
        """One optimiser step on this rank's `share` of a batch. Gives the loss before it."""
        return self._step(*self._upload(bars, stamps), share=share)

    def score(self, bars: NDArray[Any], stamps: NDArray[Any]) -> float:
        """The held-out loss of some windows."""
        with rc.no_grad():
            return float(self.held_out_loss(*self._upload(bars, stamps)).item())

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.param_groups[0]["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: Arrays) -> None:
        self.network.load_state_dict(section(state, "model"))
        self.optimizer.load_state_dict(section(state, "optimizer"))

    @rc.replay
    def _step(self, bars: Tensor, stamps: Tensor, *, share: float) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(bars, stamps)
        loss.backward()
        dist.average_gradients(self.parameters, share)
        nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm)
        self.optimizer.step()
        return loss

    def _upload(self, *arrays: NDArray[Any]) -> list[Tensor]:
        return [rc.tensor(array, device=self.parameters[0].device) for array in arrays]


class Trainer(NetworkTrainer):
    """Trains the predictor on the last `horizon` bars of each window.

    Args:
        tokenizer: Turns the bars into tokens. It stays as it is.
        model: The predictor, which is changed in place.
        horizon: The bars at the end of each window that the loss counts.
        lr: The learning rate.
    """

    def __init__(self, tokenizer: KronosTokenizer, model: Kronos, horizon: int, lr: float) -> None:
        super().__init__(model, horizon, lr, BETAS, MAX_GRADIENT_NORM)
        self.tokenizer = tokenizer
        self.model = model

    def loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """The mean cross-entropy of the two halves of each counted token, in nats."""
        s1, s2 = self.tokenizer.encode(bars, half=True)
        s1_targets = s1[:, -self.horizon :]
        s2_targets = s2[:, -self.horizon :]
        s1_logits, s2_logits = self.model(s1[:, :-1], s2[:, :-1], stamps[:, :-1], s1_targets)
        s1_loss = F.cross_entropy(s1_logits.flatten(0, 1), s1_targets.flatten())
        s2_loss = F.cross_entropy(s2_logits.flatten(0, 1), s2_targets.flatten())
        return (s1_loss + s2_loss) / 2


class TokenizerTrainer(NetworkTrainer):
    """Trains the tokenizer to give whole windows back from their tokens.

    Args:
        tokenizer: It is changed in place.
        horizon: The bars at the end of each window that validation counts.
        lr: The learning rate.
    """

    def __init__(self, tokenizer: KronosTokenizer, horizon: int, lr: float) -> None:
        for name in LOSS_WEIGHTS:
            if not isinstance(weight := tokenizer.config[name], Real):
                raise ValueError(f"the tokenizer's {name} must be a number, not {weight!r}")
        super().__init__(tokenizer, horizon, lr, TOKENIZER_BETAS, TOKENIZER_MAX_GRADIENT_NORM)
        self.tokenizer = tokenizer

    def loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """(MSE from s1 alone + MSE from whole tokens + the quantiser's loss) / 2."""
        (coarse, fine), quantiser_loss, _, _ = self.tokenizer(bars)
        loss: Tensor = (F.mse_loss(coarse, bars) + F.mse_loss(fine, bars) + quantiser_loss) / 2
        return loss

    def held_out_loss(self, bars: Tensor, stamps: Tensor) -> Tensor:
        """The MSE of bars that were encoded and decoded, as a forecast's are."""
        decoded = self.tokenizer.decode(self.tokenizer.encode(bars))
        return F.mse_loss(decoded[:, -self.horizon :], bars[:, -self.horizon :])


def activation_bytes(network: Pretrained, bars: int) -> int:
    """A lower bound of the memory that a step on that many bars keeps for its backward pass."""
    trained_blocks = sum(
        isinstance(module, nn.TransformerBlock)
        and any(weight.requires_grad for weight in module.parameters())
        for module in network.modules()
    )
    # A block keeps its input, q, k, v, the attention's output and the sum, and two SwiGLU rows.
    floats = 6 * network.config["d_model"] + 2 * network.config["ff_dim"]
    return int(4 * floats * max(trained_blocks, 1) * bars)
