"""BenchMARL's IPPO on VMAS, with no evaluation, logger or checkpoint."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from benchmarl.algorithms import IppoConfig
from benchmarl.environments.vmas.common import VmasClass
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.envs import VmasEnv
from vmas_spread import Spread
from workload import ADAM_EPSILON, EPISODE, Reporter


class SpreadTask(VmasClass):
    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: str
    ) -> Callable[[], VmasEnv]:
        return lambda: VmasEnv(
            scenario=Spread(self.config["nearest"]),
            num_envs=num_envs,
            continuous_actions=continuous_actions,
            max_steps=EPISODE,
            seed=seed,
            device=device,
        )


class Reporting(Callback):
    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self.reporter = reporter

    def on_batch_collected(self, batch: Any) -> None:
        self.steps = batch.numel()

    def on_train_end(self, losses: Any, group: str) -> None:
        self.reporter.update(self.steps, self.experiment.mean_return, len(losses))


def main() -> None:
    reporter = Reporter()
    work = reporter.workload
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[work.activation]
    network = MlpConfig(work.hidden, torch.nn.Linear, activation)
    algorithm = replace(
        IppoConfig.get_from_yaml(),
        clip_epsilon=work.clip,
        entropy_coef=work.entropy_coef,
        critic_coef=0.5,
        lmbda=work.gae_lambda,
    )
    config = replace(
        ExperimentConfig.get_from_yaml(),
        prefer_continuous_actions=False,
        gamma=work.gamma,
        lr=work.lr,
        adam_eps=ADAM_EPSILON,
        clip_grad_val=work.max_grad_norm,
        max_n_frames=10**12,
        on_policy_n_envs_per_worker=work.num_envs,
        on_policy_collected_frames_per_batch=work.update_steps,
        on_policy_n_minibatch_iters=work.sgd_epochs,
        on_policy_minibatch_size=math.ceil(work.update_steps / work.minibatches),
        evaluation=False,
        render=False,
        loggers=[],
        create_json=False,
        save_folder=str(reporter.path.parent),
    )
    task = SpreadTask("simple_spread", {"max_steps": EPISODE, "nearest": work.nearest})
    Experiment(task, algorithm, network, work.seed, config, network, [Reporting(reporter)]).run()


if __name__ == "__main__":
    main()
