"""Halls of fame, the payoff tables between them, and the mixtures that solve those tables."""
