"""Store what PyTorch gives for tests/framework/pytorch_cases.py, so that the tests need no PyTorch.

python benchmarks/pytorch_references.py
"""

import runpy
from pathlib import Path

import safetensors.numpy
import torch

FOLDER = Path(__file__).parents[1] / "tests" / "framework"


def main():
    cases = runpy.run_path(str(FOLDER / "pytorch_cases.py"))
    arrays = {
        f"{name}/{number}": array.copy()
        for name, case in (cases["QUICK"] | cases["SLOW"]).items()
        for number, array in enumerate(cases["results"](case, torch))
    }
    safetensors.numpy.save_file(arrays, FOLDER / "pytorch_results.safetensors", {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
