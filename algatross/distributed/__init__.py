"""Runs work in other processes: the executors, the Ray cluster, and what workers need."""
