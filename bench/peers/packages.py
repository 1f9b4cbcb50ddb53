"""Loads each peer when a row first needs it, and remembers those that are missing."""

import importlib
import warnings
from collections.abc import Collection
from importlib import metadata
from typing import Any

from peers import native

# Each package's module, and its distribution's name. The others are built here, from C or C++.
MODULES = {
    "fpsample": ("fpsample", "fpsample"),
    "mmcv": ("mmcv.ops", "mmcv"),
    "NumPy": ("numpy", "numpy"),
    "OpenCV": ("cv2", "opencv-python-headless"),
    "powerboxes": ("powerboxes", "powerboxes"),
    "pykdtree": ("pykdtree.kdtree", "pykdtree"),
    "PyTorch": ("torch", "torch"),
    "spconv": ("spconv.utils", "spconv"),
}
BUILT: dict[str, Any] = {"nanoflann": native.Nanoflann, "plain loop": native.PlainLoop}
NAMES = sorted([*MODULES, *BUILT], key=str.lower)


class MissingPeer(Exception):
    pass


class Packages:
    def __init__(self, left_out: Collection[str] = ()) -> None:
        self.versions: dict[str, str] = {}
        self.missing: dict[str, str] = {}
        self._left_out = left_out
        self._loaded: dict[str, Any] = {}

    def load(self, name: str) -> Any:
        if name not in self._loaded and name not in self.missing:
            try:
                self._loaded[name], self.versions[name] = self._import(name)
            except Exception as error:  # a broken installation can raise anything
                self.missing[name] = str(error)
        if name in self.missing:
            raise MissingPeer(name)
        return self._loaded[name]

    def _import(self, name: str) -> tuple[Any, str]:
        if name in self._left_out:
            raise MissingPeer("left out on request")
        if name in BUILT:
            library = BUILT[name]()
            return library, library.version
        module_name, distribution = MODULES[name]
        with warnings.catch_warnings(action="ignore"):
            module = importlib.import_module(module_name)
        try:
            return module, metadata.version(distribution)
        except metadata.PackageNotFoundError:
            return module, getattr(module, "__version__", "unknown")
