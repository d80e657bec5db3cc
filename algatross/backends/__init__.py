"""Tuned kernels for the CPU and for CUDA. Each is tested against the plain torch version."""
