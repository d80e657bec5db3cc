"""Trains one team on one reward, with any `Learner`."""
