"""Build in a new folder each time. All other settings are in pyproject.toml.

By default setuptools reuses `build/`, and installs the files that an earlier release left there.
"""

from tempfile import TemporaryDirectory

from setuptools import setup

with TemporaryDirectory() as folder:
    setup(options={"build": {"build_base": folder}})
