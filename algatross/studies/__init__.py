"""Studies, which train algorithms over tasks, settings and seeds, and compare their fronts."""
