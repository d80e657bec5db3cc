"""Indicators, plots and videos."""
