"""Devices, memory, compiled kernels and recorded launches. Only this package imports pyopencl."""
