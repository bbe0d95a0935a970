"""OpenCL C sources, as Mako templates. This package holds data only."""
