"""A CUDA card and CuPy, emulated, so that the real host code and kernel source run without one."""
