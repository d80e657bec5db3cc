"""Networks, stacked over a population, and what puts them in control of agents."""
