"""Loads, evaluates, exports and serves the teams of a run, even while it is still training."""
