"""Mainland algorithms, which evolve teams toward a Pareto front."""
