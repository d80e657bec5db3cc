"""The keys of `learner` that only off-policy algorithms read."""

from algatross.config.base import Settings


class OffPolicySettings(Settings):
    pass
