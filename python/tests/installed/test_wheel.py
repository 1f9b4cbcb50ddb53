"""What pip installed."""

import subprocess
from importlib import metadata

import pointkern
from pointkern import _core

from support import ROOT


def test_it_is_the_installed_package():
    assert not pointkern.__file__.startswith(str(ROOT))
    assert metadata.version("pointkern") == pointkern.__version__


def test_it_holds_the_package_and_nothing_else():
    source = ROOT / "python"
    expected = {path.relative_to(source) for path in source.glob("pointkern/**/*.*")}
    installed = {path for path in metadata.files("pointkern") if "dist-info" not in str(path)}
    extra = {str(path) for path in installed | expected if "__pycache__" not in path.parts}
    extra -= {str(path) for path in installed} & {str(path) for path in expected}
    assert extra == {"pointkern/_core.abi3.so"}


def test_the_extension_stands_alone():
    def inspect(*command):
        return subprocess.check_output([*command, _core.__file__], text=True)

    needed = [line for line in inspect("objdump", "-p").splitlines() if "NEEDED" in line]
    assert not [
        line for line in needed for name in ("pointkern", "python", "torch") if name in line
    ]
    assert "pk_" not in inspect("nm", "--dynamic")
