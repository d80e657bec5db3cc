"""What the CPU and GPU kernels need of a PPO trainer, so that they need not import it."""

from collections.abc import Callable
from typing import Any, Protocol

from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.config.learning import LearnerConfig, Rates
from algatross.policies.stacked import StackedPolicy


class PPOState(Protocol):
    """The tensors and settings of P learners, which a kernel reads and updates in place."""

    policy: StackedPolicy
    genomes: Tensor
    config: LearnerConfig
    adam: StackedAdam
    kl_coefs: Tensor
    rates: Rates
    clips: bool

    @property
    def precision(self) -> str:
        """The precision of the matrix products in a gradient step."""

    @property
    def gradients(self) -> Callable[..., Any]:
        """The plain torch gradients, against which a kernel's are checked."""
