"""Workarounds for particular drivers. Each file gives its reasons.

binding.py      pyopencl's launches are slow on NVIDIA's driver
fork.py         every driver hangs in a forked child
nvidia.py       what NVIDIA's cards can do beyond what OpenCL reports
pocl.py         PoCL skips a launch that it cannot link, and says nothing
pocl_wheel.py   the PoCL that pip installs aborts without a linker, and on new processors
"""
