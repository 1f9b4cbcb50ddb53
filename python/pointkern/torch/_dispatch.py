"""The three ways from tensors to the extension: directly, through autograd, and through a tracer.

Tracers such as torch.compile see one opaque operator, which is told the shapes of its outputs.
Eager calls avoid it, because PyTorch's dispatcher costs several times what the rest of a call does.
Their loops are written out, because comprehensions are slower before Python 3.12.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils.dlpack import to_dlpack

from pointkern import _core
from pointkern._operators.library import Outputs
from pointkern.torch._gradients import GRADIENTS, WITH_GRADIENT, Forward

CPU = torch.device("cpu")
PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
TYPES = (
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float64,
    torch.int32,
    torch.int64,
    torch.uint8,
    torch.bool,
)
LEFT_OUT = -1


def is_traced() -> bool:
    return torch.compiler.is_compiling() or is_in_torch_dispatch_mode() or torch.jit.is_tracing()


def run(
    name: str,
    layout: str,
    inputs: tuple[Any, ...],
    outputs: Outputs,
    parameters: tuple[float, ...] = (),
    offsets: Any = None,
    second_offsets: Any = None,
) -> Sequence[Any]:
    """Library._run() for tensors."""
    is_opaque = is_traced()  # a tracer that missed the call would record only its allocations
    needs_gradient = False
    for tensor in inputs:
        if tensor is not None:
            is_opaque = is_opaque or type(tensor) not in PLAIN_TENSORS
            needs_gradient = needs_gradient or tensor.requires_grad
    if is_opaque:
        return run_traced(name, layout, inputs, outputs, parameters, offsets, second_offsets)
    results = run_directly(name, layout, inputs, outputs, parameters, offsets, second_offsets)
    if needs_gradient and name in GRADIENTS and torch.is_grad_enabled():
        call = (name, layout, results, parameters, offsets, second_offsets)
        results[WITH_GRADIENT] = record(call, *inputs)
    return results


def small_output(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(size=shape, dtype=dtype, device=CPU)


def large_output(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    memory = _core.OutputMemory(prod(shape) * dtype.itemsize)
    # Not reshape(): autograd would forbid changing such a view in place.
    return torch.frombuffer(memory, dtype=dtype).resize_(shape)


def run_directly(
    name: str,
    layout: str,
    inputs: Sequence[Any],
    outputs: Outputs,
    parameters: tuple[float, ...],
    offsets: Any,
    second_offsets: Any,
) -> list[Any]:
    sources: tuple[Any, ...] = ()
    targets: tuple[Any, ...] = ()
    results = list(_core.allocate(outputs, small_output, large_output))
    for tensor in inputs:
        if tensor is not None:
            # DLPack would drop the flag with which PyTorch puts off a negation.
            tensor = to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)
        sources += (tensor,)
    for tensor in results:
        targets += (None if tensor is None else to_dlpack(tensor),)
    _core.run(
        name,
        layout,
        sources,
        targets,
        parameters,
        None if offsets is None else to_dlpack(offsets),
        None if second_offsets is None else to_dlpack(second_offsets),
    )
    return results


def remember(ctx: Any, call: tuple[Any, ...], inputs: Sequence[Any]) -> None:
    name, layout, results, parameters, offsets, second_offsets = call
    wanted = []
    for tensor in inputs:
        wanted.append(tensor.shape if tensor is not None and tensor.requires_grad else None)
    ctx.call = name, layout, parameters, wanted
    ctx.save_for_backward(offsets, second_offsets, *GRADIENTS[name].keep(inputs, results))


def differentiate(ctx: Any, gradients: Sequence[Any]) -> Sequence[Any]:
    name, layout, parameters, wanted = ctx.call
    offsets, second_offsets, *kept = ctx.saved_tensors
    forward = Forward(run, layout.split(), parameters, wanted, offsets, second_offsets)
    return GRADIENTS[name].backward(forward, gradients, *kept)


class Record(torch.autograd.Function):
    """Puts a finished call into autograd's graph."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *inputs: Any) -> tuple[Any, ...]:
        remember(ctx, call, inputs)
        return tuple(call[2][WITH_GRADIENT])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, *differentiate(ctx, gradients)


# Function.apply() adds only what torch.func needs, whose tensors have no memory for us to read.
record = super(torch.autograd.Function, Record).apply


def run_traced(
    name: str,
    layout: str,
    inputs: tuple[Any, ...],
    outputs: Outputs,
    parameters: tuple[float, ...],
    offsets: Any,
    second_offsets: Any,
) -> list[Any]:
    # An operator's schema has no lists of shapes: each output is its type, its rank and its sizes.
    codes: list[int] = []
    for output in outputs:
        codes += [TYPES.index(output[1]), len(output[0]), *output[0]] if output else [LEFT_OUT, 0]
    if name not in GRADIENTS:
        inputs = tuple([None if tensor is None else tensor.detach() for tensor in inputs])
    numbers = [float(parameter) for parameter in parameters]
    results = opaque(name, layout, list(inputs), codes, numbers, offsets, second_offsets)
    return with_gaps(results, outputs)


def decode(codes: Sequence[int]) -> Outputs:
    outputs: Outputs = ()
    while codes:
        code, end = codes[0], 2 + codes[1]
        outputs += (None if code == LEFT_OUT else (tuple(codes[2:end]), TYPES[code]),)
        codes = codes[end:]
    return outputs


def without_gaps(tensors: Sequence[Any]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def with_gaps(tensors: Sequence[Any], outputs: Outputs) -> list[Any]:
    present = iter(tensors)
    return [None if output is None else next(present) for output in outputs]


@torch.library.custom_op(
    "pointkern::run",
    mutates_args=(),
    device_types="cpu",
    schema="(str name, str layout, Tensor?[] inputs, SymInt[] codes, float[] parameters, "
    "Tensor? offsets, Tensor? second_offsets) -> Tensor[]",
)
def opaque(name: str, layout: str, inputs: Any, codes: Any, numbers: Any, *offsets: Any) -> Any:
    return without_gaps(run_directly(name, layout, inputs, decode(codes), tuple(numbers), *offsets))


@opaque.register_fake
def opaque_shapes(name: str, layout: str, inputs: Any, codes: Any, *rest: Any) -> list[Tensor]:
    return [small_output(*output) for output in decode(codes) if output]


def opaque_remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    name, layout, tensors, codes, numbers, *offsets = inputs
    ctx.outputs = decode(codes)
    # PyTorch takes an empty list for one of tensors, and wants a list as its gradient.
    ctx.no_gradient = None if numbers else []
    remember(ctx, (name, layout, with_gaps(output, ctx.outputs), tuple(numbers), *offsets), tensors)


def opaque_backward(ctx: Any, gradients: list[Any]) -> tuple[Any, ...]:
    of_inputs = differentiate(ctx, with_gaps(gradients, ctx.outputs)[WITH_GRADIENT])
    return None, None, list(of_inputs), None, ctx.no_gradient, None, None


opaque.register_autograd(opaque_backward, setup_context=opaque_remember)
