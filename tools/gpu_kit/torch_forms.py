"""Times the benchmarks' work in plain PyTorch, for a batch that is already on the GPU.

Usage: torch_forms.py FOLDER [DEVICE CLOUDS], where FOLDER holds the saved workloads. Prints one
JSON line for each row: its name and the milliseconds of its fastest form.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

Form = Callable[[], object]


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    count = points.shape[1]
    rows = torch.arange(count, device=points.device, dtype=torch.int32)
    inside = torch.where(torch.cdist(queries, points) < radius, rows, count)
    lowest = inside.topk(k, largest=False).values
    return torch.where(lowest == count, lowest[..., :1], lowest)


def farthest_points(points: Tensor, samples: int) -> Tensor:
    nearest = torch.full_like(points[..., 0], torch.inf)
    picks = [torch.zeros_like(nearest[:, :1], dtype=torch.int64)]
    for _ in range(samples - 1):
        picked = points.gather(1, picks[-1][..., None].expand(-1, -1, 3))
        nearest = torch.minimum(nearest, torch.linalg.vector_norm(points - picked, dim=-1))
        picks.append(nearest.argmax(1, keepdim=True))
    return torch.cat(picks, 1)


def pair_iou(a: Tensor, b: Tensor) -> Tensor:
    """Integrates the clamped outline of b in the frame of a, with no branch or vertex list."""
    along = torch.stack([b[:, 3], -b[:, 3], -b[:, 3], b[:, 3]], 1) / 2
    across = torch.stack([b[:, 4], b[:, 4], -b[:, 4], -b[:, 4]], 1) / 2
    offset = torch.complex(b[:, 0:1] - a[:, 0:1], b[:, 1:2] - a[:, 1:2])
    corners = offset + torch.complex(along, across) * torch.exp(1j * b[:, 6:7])
    corners = corners * torch.exp(-1j * a[:, 6:7])
    edges = corners.roll(-1, 1) - corners
    half_x, half_y = a[:, 3:4] / 2, a[:, 4:5] / 2
    xs = [x.clamp(-half_x, half_x) for x in (corners.real, corners.real + edges.real)]
    shares = [((x - corners.real) / edges.real).nan_to_num().clamp(0, 1) for x in xs]
    ys = [corners.imag + share * edges.imag for share in shares]
    low, high = torch.minimum(*ys), torch.maximum(*ys)
    inner_low, inner_high = low.clamp(-half_y, half_y), high.clamp(-half_y, half_y)
    above, below = (high - low.maximum(half_y)).relu(), (high.minimum(-half_y) - low).relu()
    total = (above - below) * half_y + (inner_high - inner_low) * (inner_high + inner_low) / 2
    mean = torch.where(high > low, total / (high - low), inner_low)
    area = -(mean * (xs[1] - xs[0])).sum(1)
    return area / (a[:, 3] * a[:, 4] + b[:, 3] * b[:, 4] - area)


def near_pairs(a: Tensor, b: Tensor) -> Tensor:
    reach = (a[..., 3:5].norm(dim=-1)[:, :, None] + b[..., 3:5].norm(dim=-1)[:, None]) / 2
    near: Tensor = torch.cdist(a[..., :2], b[..., :2]) < reach
    return near


def iou_matrix(a: Tensor, b: Tensor) -> Tensor:
    near = near_pairs(a, b)
    cloud, row, column = near.nonzero(as_tuple=True)
    ious = torch.zeros_like(near, dtype=a.dtype)
    ious[cloud, row, column] = pair_iou(a[cloud, row], b[cloud, column])
    return ious


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """Repeats "kept unless a kept box suppresses it" until nothing changes, as greedy NMS ends."""
    boxes = boxes.gather(1, scores.argsort(1, descending=True)[..., None].expand(-1, -1, 7))
    cloud, better, worse = near_pairs(boxes, boxes).triu(1).nonzero(as_tuple=True)
    over = pair_iou(boxes[cloud, better], boxes[cloud, worse]) > threshold
    cloud, better, worse = cloud[over], better[over], worse[over]
    kept = torch.ones_like(scores)
    while True:
        threats = torch.zeros_like(kept).index_put_((cloud, worse), kept[cloud, better], True)
        kept, before = (threats == 0).float(), kept
        if torch.equal(kept, before):
            return kept


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    x, y, z = (points[:, :, None] - boxes[:, None, :, :3]).unbind(-1)
    dx, dy, dz, yaw = boxes[:, None, :, 3:].unbind(-1)
    along, across = x * yaw.cos() + y * yaw.sin(), y * yaw.cos() - x * yaw.sin()
    inside = (along.abs() < dx / 2) & (across.abs() < dy / 2) & (z.abs() <= dz / 2)
    found, lowest = inside.max(-1)
    return torch.where(found, lowest, -1)


def rows(folder: Path, device: str, clouds: int) -> Iterator[tuple[str, list[Form]]]:
    def load(name: str, columns: int, keep: int = 7) -> Tensor:
        values = torch.frombuffer(
            bytearray((folder / f"{name}.bin").read_bytes()), dtype=torch.float
        )
        return values.view(-1, columns)[:, :keep].to(device).repeat(clouds, 1, 1)

    front, samples, scan = (load(name, 4, 3) for name in ("front", "front_samples", "scan"))
    yield "ball_query/front_4096_r0.5_k32", [lambda: ball_query(front, samples, 0.5, 32)]
    yield (
        "nearest_neighbors/front_4096_k32",
        [lambda: torch.cdist(samples, front).topk(32, largest=False)],
    )
    yield (
        "nearest_neighbors/front_in_4096_k3",
        [lambda: torch.cdist(front, samples).topk(3, largest=False)],
    )
    yield (
        "farthest_point_sample/front_to_4096",
        graphed(lambda: farthest_points(front, 4096), device),
    )

    pairs, some = load("proposals_200000_100", 7), load("proposals_2000_50", 7)
    first, second = (half.flatten(0, 1) for half in pairs.chunk(2, 1))
    yield "box_overlap_pairs/100000", graphed(lambda: pair_iou(first, second), device)
    yield "box_overlap/1000x1000", [lambda: iou_matrix(some[:, :1000], some[:, 1000:])]
    boxes, scores = load("proposals_4096_100", 7), load("proposals_4096_100_scores", 1)[..., 0]
    yield "nms/4096_t0.1", [lambda: nms(boxes, scores, 0.1)]
    few = load("proposals_128_20", 7)
    yield "points_in_boxes/scan_128_lowest", [lambda: points_in_boxes(scan, few)]

    slots = ball_query(samples, samples[:, :1024], 2, 32).flatten(1).long()
    flat = (slots + 4096 * torch.arange(clouds, device=device)[:, None]).flatten()
    last, grouped = (torch.rand(clouds * n, 96, device=device) for n in (4096, 1024 * 32))
    planes, columns = last.view(clouds, 96, -1), slots[:, None].expand(-1, 96, -1)
    yield "group/4096x96_1024x32_last", [lambda: last.index_select(0, flat), lambda: last[flat]]
    yield "group/4096x96_1024x32_first", [lambda: planes.gather(2, columns)]
    yield (
        "group_gradient/4096x96_1024x32_last",
        [lambda: torch.zeros_like(last).index_add_(0, flat, grouped)],
    )
    yield (
        "group_gradient/4096x96_1024x32_first",
        [lambda: torch.zeros_like(planes).scatter_add_(2, columns, grouped.view(clouds, 96, -1))],
    )
    values = torch.rand(clouds, 1024, 4096, device=device)
    yield "top_k/1024x4096_k32", [lambda: values.topk(32, largest=False)]


def graphed(form: Form, device: str) -> list[Form]:
    """The form and, since many small launches are its main cost, a CUDA graph of it."""
    if device != "cuda":
        return [form]
    form()
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            form()
    except RuntimeError as error:
        print(f"timed without a CUDA graph: {error}", file=sys.stderr)
        return [form]
    return [form, graph.replay]


def milliseconds(form: Form, device: str) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        form()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def main() -> None:
    device, clouds = sys.argv[2:] or ["cuda", "16"]
    for name, forms in rows(Path(sys.argv[1]), device, int(clouds)):
        print(json.dumps([name, min(milliseconds(form, device) for form in forms)]), flush=True)


if __name__ == "__main__":
    main()
