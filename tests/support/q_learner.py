"""Independent Q-learning, written as a user would write it: with public names only."""

import torch

import algatross
from algatross import learning


class IndependentQ(algatross.Learner):
    """Each policy is a Q network of its agents' own observations, with a target network."""

    actions = ("Discrete",)
    recurrent = False
    head = "epsilon_greedy"
    settings = (*learning.ReplayBuffer.settings, "lr", "max_grad_norm", "tau", "gradient_steps")

    def __init__(self, assignment: learning.Assignment, spec, device, population=1):
        super().__init__(assignment, spec, device, population)
        self.buffer = learning.ReplayBuffer(assignment, spec, device)
        self.trained = {n: self.genomes[n][:, : p.trained_size] for n, p in self.policies.items()}
        self.targets = {name: weights.clone() for name, weights in self.trained.items()}
        self.optimisers = {
            name: learning.StackedAdam(weights, self.config.max_grad_norm)
            for name, weights in self.trained.items()
        }

    @classmethod
    def check(cls, assignment, spec):
        super().check(assignment, spec)
        learning.ReplayBuffer.check(assignment, spec)

    def begin(self, cells):
        self.continues = False
        return super().begin(cells)

    def update(self, rollout, rewards, env_steps, seed, frozen) -> learning.LearnerMetrics:
        self.buffer.add(rollout, rewards, self.continues)
        self.continues = True
        generator, metrics = torch.Generator(self.device).manual_seed(seed), {}
        for _ in range(self.config.gradient_steps or 8):
            batch = self.buffer.sample(generator)
            for plan in self.assignment.policies:
                if plan.name not in frozen:
                    metrics[plan.name] = {"value_loss": self.train_policy(plan, batch)}
        return metrics

    def train_policy(self, plan: learning.PolicyPlan, batch: learning.ReplayBatch):
        policy, name = self.policies[plan.name], plan.name
        weights = policy.weights(self.trained[name]).trainable()
        target_weights = policy.weights(self.targets[name])
        normalise = policy.input_scaling(self.genomes[name])

        def q_values(weights, observations: learning.ReplayObservation, agent):
            features = observations.features[None, : policy.observations.size, agent]
            return policy.actor.stacked(weights.actor, normalise(features), None)[0][0]

        loss = 0
        for agent in plan.agents:
            row = self.assignment.agents.index(agent)
            next_q = q_values(target_weights, batch.next_observations, agent)
            allowed = batch.next_observations.mask[: len(next_q), row]
            best = next_q.where(allowed, next_q.amin(0)).amax(0)
            target = batch.returns[row] + batch.discounts[row] * best
            taken = (q_values(weights, batch.observations, agent) * batch.actions[row]).sum(0)
            loss = loss + ((taken - target).square() * batch.observations.acting[row]).mean()
        gradients = torch.autograd.grad(loss, weights.parts(), materialize_grads=True)
        self.optimisers[name].step(gradients, [self.config.lr])
        self.targets[name].lerp_(self.trained[name], self.config.tau)
        return loss.detach()[None]

    def state(self):
        state = {f"{name}.target": target for name, target in self.targets.items()}
        for name, optimiser in self.optimisers.items():
            state |= optimiser.state(name)
        return state

    def load_state(self, state):
        for name, optimiser in self.optimisers.items():
            optimiser.load_state(name, state)
            self.targets[name].copy_(state[f"{name}.target"])

    def replay(self):
        return self.buffer.state()

    def load_replay(self, replay):
        self.buffer.load_state(replay)
