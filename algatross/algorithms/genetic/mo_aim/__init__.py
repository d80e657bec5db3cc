"""The Multi-Objective Asymmetric Island Model (Dixit and Tumer, GECCO 2023)."""
