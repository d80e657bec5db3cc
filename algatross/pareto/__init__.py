"""The mathematics of Pareto fronts: dominance, indicators, gaps and weight vectors."""
