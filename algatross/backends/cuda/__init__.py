"""The code that only a GPU uses: CUDA graphs, and Triton kernels for dense networks."""
