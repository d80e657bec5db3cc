"""The archipelago, which plays the epochs of all islands and mainlands."""
