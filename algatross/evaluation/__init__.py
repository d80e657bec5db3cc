"""Plays teams against opponents, and scores them. Training and inference share it."""
