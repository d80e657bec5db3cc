"""The driver of one run: it checks a config, trains epoch by epoch, and writes the run folder."""
