"""What `pip install .` installs."""

import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parent.parent
PACKAGES = {"rmat_cl": "rmat_cl", "models": "rmat_models", "kernels": "rmat_kernels"}


def test_the_wheel_has_every_source_file_and_none_from_an_earlier_build(tmp_path):
    sources = set()
    for folder, package in PACKAGES.items():
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        sources |= {f"{package}/{path.relative_to(copy).as_posix()}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    stale = tmp_path / "build/lib/rmat_cl/ops/removed.py"
    stale.parent.mkdir(parents=True)
    stale.touch()

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    child = subprocess.run([sys.executable, "-P", "-c", build], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0 and "would be ignored" not in child.stderr, child.stderr
    with ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
