"""The epoch loop over all units."""
