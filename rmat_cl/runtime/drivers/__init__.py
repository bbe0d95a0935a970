"""Workarounds for particular drivers. Each file gives its reasons.

backlog.py      PoCL wakes its threads for every launch, however small
binaries.py     pyopencl's caches fail on an unusable folder, and stall on a leftover lock
binding.py      pyopencl's launches cost the host too much to replay
fork.py         every driver hangs in a forked child
host_memory.py  a CPU's driver crashes when the process may take no more memory
intel_cpu.py    Intel's CPU runtime is not registered by pip, and hides the processor from kernels
loader.py       the OpenCL loader skips a driver that fails to load, and says nothing
nvidia.py       NVIDIA's real limits and abilities are not those that OpenCL reports
packing.py      NVIDIA's driver charges the host for each argument of a launch
pocl.py         PoCL skips a launch that it cannot link, and says nothing
pocl_header.py  the PoCL that pip installs parses a megabyte of declarations for every kernel
pocl_wheel.py   the PoCL that pip installs aborts without a linker, and mistakes processors
rasterisers.py  software that imitates a graphics card calls itself a GPU
"""
