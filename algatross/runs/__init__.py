"""Reads and writes run folders: their checkpoints, metrics, replay and saved fronts."""
