"""What a user installs, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.model
def test_the_built_package_is_whole_and_its_demo_runs(tmp_path, monkeypatch):
    target = tmp_path / "installed"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, ROOT]
    subprocess.run(install, check=True)
    for source in (ROOT / "halluguard", *(ROOT / "integrations").iterdir()):
        files = {f.relative_to(source.parent) for f in source.rglob("*.*") if "__pycache__" not in f.parts}
        assert [file for file in files if not (target / file).exists()] == []

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(target))
    where = subprocess.check_output([sys.executable, "-c", "import halluguard; print(halluguard.__file__)"])
    assert where.decode().startswith(str(target))
    assert "flagged" in subprocess.check_output([target / "bin" / "halluguard", "demo", "--json"], text=True)
