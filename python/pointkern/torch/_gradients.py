"""For each differentiable operator of the extension, what it keeps and its backward pass."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# An operator's first output has a gradient, and in query and group the first of each scale's three.
WITH_GRADIENT = slice(None, None, 3)


class Forward(NamedTuple):
    """The call whose gradient is wanted."""

    run: Callable[..., Sequence[Any]]
    words: list[str]  # of its layout
    parameters: tuple[float, ...]
    wanted: list[Any]  # the shape of each input that needs a gradient, else None
    offsets: Any
    second_offsets: Any

    def gradient(self, target: int, name: str, layout: str, *inputs: Any) -> Any:
        """Input `target`'s gradient, from an operator whose inputs have this layout."""
        if self.wanted[target] is None:
            return None
        output = (self.wanted[target], inputs[0].dtype)
        layout = f"{layout} {self.words[target]}"
        offsets = self.offsets, self.second_offsets
        return self.run(name, layout, inputs, (output,), self.parameters, *offsets)[0]

    def point_gradient(self, target: int, word: str, of_xyz: Tensor, indices: Tensor) -> Any:
        """The gradient of points whose x, y, z were grouped. Their other columns get zeros."""
        shape = self.wanted[target]
        if shape is None:
            return None
        narrow = self._replace(wanted=[(*shape[:-1], 3)], words=[self.words[target]])
        return widen(narrow.gradient(0, "group_gradient", f"{word} MC", of_xyz, indices), shape)


def widen(gradient: Any, shape: Any) -> Any:
    if gradient is None or gradient.shape[-1] == shape[-1]:
        return gradient
    return torch.nn.functional.pad(gradient, (0, shape[-1] - gradient.shape[-1]))


def split_channels(tensor: Tensor, word: str, leading: int) -> tuple[Tensor, ...]:
    axis = word.index("C") - len(word)
    return tuple(tensor.split([leading, tensor.shape[axis] - leading], axis))


def group(call: Forward, gradients: Any, indices: Tensor) -> Sequence[Any]:
    layout = f"{call.words[2]} {call.words[1]}"
    return call.gradient(0, "group_gradient", layout, gradients[0], indices), None


def interpolate(
    call: Forward, gradients: Any, features: Any, indices: Tensor, weights: Tensor
) -> Sequence[Any]:
    source, word = gradients[0], call.words[3]
    of_weights = None
    if features is not None:
        output = ((*indices.shape, source.shape[word.index("C") - 2]), features.dtype)
        offsets = call.offsets, call.second_offsets
        layout = f"{call.words[0]} MC MKC"
        (grouped,) = call.run("group", layout, (features, indices), (output,), (), *offsets)
        rows = source.transpose(-1, -2) if word == "CM" else source
        of_weights = (grouped * rows.unsqueeze(-2)).sum(-1).reshape(weights.shape)
    layout = f"{word} MC MC"
    of_features = call.gradient(0, "interpolate_gradient", layout, source, indices, weights)
    return of_features, None, of_weights


def scatter(call: Forward, gradients: Any, voxel_numbers: Tensor, argmax: Any) -> Sequence[Any]:
    layout = f"{call.words[2]} N {call.words[3]}"
    return call.gradient(0, "scatter_gradient", layout, gradients[0], voxel_numbers, argmax), None


def group_scale(call: Forward, gradient: Tensor, indices: Tensor, radius: float) -> Sequence[Any]:
    word = call.words[3]
    divide_by_radius, features_only = call.parameters[:2]
    of_xyz, rest = split_channels(gradient, word, 0 if features_only else 3)
    of_features = call.gradient(2, "group_gradient", f"{word} MC", rest, indices)
    if features_only or (call.wanted[0] is None and call.wanted[1] is None):
        return None, None, of_features
    # Under autocast the gradient is narrower than the coordinates that it is for.
    of_xyz = of_xyz.to(torch.promote_types(of_xyz.dtype, torch.float32))
    if divide_by_radius:
        of_xyz = of_xyz / radius
    of_queries = None
    if call.wanted[1] is not None:
        # Each filled slot took its own query too, with the opposite sign. As one cloud, the rows
        # of a ragged batch need no offsets.
        own = torch.arange(indices.shape[-2], dtype=indices.dtype, device=indices.device)
        own = torch.where(indices < 0, indices, own.unsqueeze(-1))
        whole = call._replace(offsets=None, second_offsets=None)
        of_queries = -whole.point_gradient(1, word, of_xyz, own)
    return call.point_gradient(0, word, of_xyz, indices), of_queries, of_features


def query_and_group(call: Forward, gradients: Any, *indices: Tensor) -> Sequence[Any]:
    totals: list[Any] = [None, None, None]
    for gradient, slots, radius in zip(gradients, indices, call.parameters[8::2], strict=True):
        for i, part in enumerate(group_scale(call, gradient, slots, radius)):
            totals[i] = part if totals[i] is None else totals[i] + part
    return totals


def roi_point_pool(call: Forward, gradients: Any, indices: Tensor) -> Sequence[Any]:
    word = call.words[3]
    of_xyz, rest = split_channels(gradients[0], word, 3)
    of_features = call.gradient(1, "group_gradient", f"{word} MC", rest, indices)
    return call.point_gradient(0, word, of_xyz, indices), of_features, None


def roi_aware_pool(
    call: Forward, gradients: Any, points: Tensor, boxes: Tensor, argmax: Any
) -> Sequence[Any]:
    inputs = (
        gradients[0].flatten(-4, -2),
        points,
        boxes,
        None if argmax is None else argmax.flatten(-4, -2),
    )
    return None, call.gradient(1, "roi_aware_pool_gradient", "MKC NC MC MKC", *inputs), None


def box_overlap_pairs(call: Forward, gradients: Any, *boxes: Tensor) -> Sequence[Any]:
    outputs = tuple(
        None if shape is None else ((*shape[:-1], 7), tensor.dtype)
        for shape, tensor in zip(call.wanted, boxes, strict=True)
    )
    inputs = (*boxes, gradients[0])
    results = call.run(
        "box_overlap_pairs_gradient", "RC RC R RC RC", inputs, outputs, call.parameters
    )
    return [widen(result, shape) for result, shape in zip(results, call.wanted, strict=True)]


class Gradient(NamedTuple):
    backward: Callable[..., Sequence[Any]]
    keep: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]  # of the inputs and the outputs


GRADIENTS = {
    "group": Gradient(group, lambda inputs, _: inputs[1:]),
    "interpolate": Gradient(
        interpolate,
        lambda inputs, _: (inputs[0] if inputs[2].requires_grad else None, *inputs[1:]),
    ),
    "scatter": Gradient(scatter, lambda inputs, outputs: (inputs[1], outputs[1])),
    "query_and_group": Gradient(query_and_group, lambda _, outputs: outputs[1::3]),
    "roi_point_pool": Gradient(roi_point_pool, lambda _, outputs: outputs[2:]),
    "roi_aware_pool": Gradient(
        roi_aware_pool, lambda inputs, outputs: (inputs[0], inputs[2], outputs[1])
    ),
    "box_overlap_pairs": Gradient(box_overlap_pairs, lambda inputs, _: inputs),
}
