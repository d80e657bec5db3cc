"""Gradient learners, and the one training loop that drives them all."""
