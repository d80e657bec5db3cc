"""Adapters that present other libraries' environments as a `BatchedEnv`.

An adapter is imported only when a config names its library. Environments that play one world at a
time (Gymnasium, PettingZoo, RLlib) pass through these modules in order: `factories` finds the
environment, `worlds` hides the differences between its APIs, `probe` learns its spec, `copies`
checks its outputs, and `batch` and `workers` step many copies. VMAS, SMAX and SMACv2 have adapters
of their own. `rllib` works in the other direction.
"""
