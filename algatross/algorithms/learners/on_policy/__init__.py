"""Learners that train on their own latest rollout."""
