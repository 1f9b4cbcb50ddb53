"""Trains a small PointNet++ on the CPU to tell generated spheres, cubes, cylinders and cones apart.

The same seed gives the same weights, bit for bit: pointkern's gradients do not depend on timing.
"""

import argparse
import hashlib
import math

import torch
from torch import Tensor, nn

import pointkern.torch as pk

SHAPES = ("sphere", "cube", "cylinder", "cone")


def make_shapes(clouds: int, points: int = 256) -> tuple[Tensor, Tensor]:
    """Noisy surfaces of varying size, turned about z, as (clouds, points, 3); and their labels."""
    directions = torch.randn(clouds, points, 3)
    height = torch.rand(clouds, points, 1) * 2 - 1
    ring = nn.functional.normalize(directions[..., :2], dim=-1)
    surfaces = [
        nn.functional.normalize(directions, dim=-1),
        directions / directions.abs().amax(-1, keepdim=True),
        torch.cat([ring, height], dim=-1),
        torch.cat([ring * (1 - height) / 2, height], dim=-1),
    ]
    labels = torch.randint(len(SHAPES), (clouds,))
    x, y, z = torch.stack(surfaces)[labels, torch.arange(clouds)].unbind(-1)
    angle = torch.rand(clouds, 1) * 2 * math.pi
    turned = [x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z]
    sizes = 0.8 + 0.4 * torch.rand(clouds, 1, 1)
    return torch.stack(turned, dim=-1) * sizes + 0.02 * torch.randn(clouds, points, 3), labels


class SetAbstraction(nn.Module):
    """Samples centers, and sums up the neighborhood of each in one feature vector."""

    def __init__(self, centers: int, radius: float, k: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.centers, self.radius, self.k = centers, radius, k
        self.layers = nn.Sequential(
            nn.Linear(3 + inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs)
        )
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        centers = pk.gather(points, pk.farthest_point_sample(points, self.centers))
        groups = pk.query_and_group(
            points, centers, self.radius, self.k, features=features, divide_by_radius=True
        )
        pooled = self.layers(groups.grouped).amax(dim=2)
        return centers, self.norm(pooled.mT).mT.relu()


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = SetAbstraction(64, 0.5, 16, 0, 32)
        self.coarse = SetAbstraction(16, 1.0, 16, 32, 64)
        self.head = nn.Linear(64, len(SHAPES))

    def forward(self, points: Tensor) -> Tensor:
        _, features = self.coarse(*self.fine(points, None))
        return self.head(features.mean(dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for step in range(options.steps):
        points, labels = make_shapes(16)
        loss = nn.functional.cross_entropy(model(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0 or step == options.steps - 1:
            print(f"step {step:4}  loss {loss.item():.4f}")

    points, labels = make_shapes(200)
    with torch.no_grad():
        correct = model.eval()(points).argmax(dim=1) == labels
    weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
    print(f"accuracy on new shapes {correct.float().mean():.0%}")
    print(f"weights {hashlib.sha256(weights).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
