"""Loggers, callbacks and early stopping."""
