"""The types that every other layer shares: errors, seeds, spaces, rollouts and snapshots."""
