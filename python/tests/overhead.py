"""Times every function from Python, in microseconds, on one thread.

"call" is the whole call. "added" is the call less the time inside the C library: the same call with
the library's operator swapped for one that reads no array.
"""

import timeit
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import pointkern
from pointkern import _core

from cases import GRID, make_cases


def best(call):
    timer = timeit.Timer(call)
    number = max(1, int(0.001 / min(timer.repeat(3, 1))))
    return min(timer.repeat(9, number)) / number * 1e6


def added(call):
    real = _core.run

    def idle(name, layout, inputs, outputs, parameters, *offsets):
        real("voxel_grid_shape", layout, inputs, outputs, GRID._parameters, *offsets)

    def skipped(name, layout, inputs, outputs, parameters, *offsets):
        pass

    with patch.object(_core, "run", idle):
        whole = best(call)
    return whole - best(partial(skipped, *[None] * 7))


def main():
    pointkern.set_threads(1)
    layers = {"numpy": (pointkern, lambda array: array)}
    if find_spec("torch"):
        import torch

        import pointkern.torch as on_tensors

        def leaf(array):
            return torch.tensor(array, requires_grad=array.dtype.kind == "f")

        layers |= {"torch": (on_tensors, torch.tensor), "autograd": (on_tensors, leaf)}

    print(f"{'':26}" + "".join(f"{name:>36}" for name in layers))
    print(f"{'':26}" + f"{'tiny call':>12}{'added':>6}{'large call':>12}{'added':>6}" * len(layers))
    for sizes in zip(make_cases(8, 2), make_cases(16384, 512), strict=True):
        line = f"{sizes[0].name:26}"
        for layer, convert in layers.values():
            for case in sizes:
                arrays = {name: convert(array) for name, array in case.arrays.items()}
                call = partial(getattr(layer, case.name), **arrays, **case.options)
                line += f"{best(call):12.1f}{added(call):6.1f}"
        print(line)


if __name__ == "__main__":
    main()
