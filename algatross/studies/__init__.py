"""Algorithms × tasks × settings × seeds: trained side by side, scored alike, and compared."""
