"""Published PyTorch time-series models, built from their installed packages for either framework.

pip install --no-deps --target FOLDER neuralforecast==3.3.0 pypots==1.5 pyqlib==0.9.7   # FOLDER on PYTHONPATH

model, run = corpus.build("neuralforecast/PatchTST", rc)  # or torch
run()                                                     # the model's float outputs, on fixed inputs
"""

from .catalogue import NAMES, Sizes, build

__all__ = ["NAMES", "Sizes", "build"]
