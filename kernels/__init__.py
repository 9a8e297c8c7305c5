"""Numba source for the CPU and for CUDA. Import it only as ``gpusvm.kernels``."""
