"""Kernels for the CPU and for CUDA. The plain torch version of each defines what it computes."""
