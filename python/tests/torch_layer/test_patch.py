"""patch(), on a stand-in for an mmcv that has no CPU code."""

from support import run_script, snippets

STAND_IN = """
import torch

def ball_query(*arguments):
    return "theirs"

def furthest_point_sample(*arguments):
    return "theirs"

class PointsSampler(torch.nn.Module):
    def forward(self, points):
        return furthest_point_sample(points, 2)

class RoIPointPool3d(torch.nn.Module):
    num_sampled_points = 2

    def forward(self, *arguments):
        return "theirs"
"""

CHECKS = """
import pickle
import pointkern.mmcv

points, boxes = torch.rand(1, 9, 3), torch.tensor([[[0, 0, 0, 9.0, 9, 9, 0]]])
assert ball_query(0, 9, 2, points, points[:, :1]).tolist() == [[[0, 1]]]
assert ball_query(0, 9, 2, points.to("meta"), points) == "theirs"
assert PointsSampler()(points).shape == (1, 2)
assert pool(points, points, boxes3d=boxes)[0].shape == (1, 1, 2, 6)
assert pool(points.to("meta"), points, boxes) == "theirs"

patched = [ball_query]
pointkern.mmcv.patch()
assert patched[0] is ball_query is pickle.loads(pickle.dumps(ball_query))
"""


def test_patch(tmp_path):
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv/__init__.py").touch()
    (tmp_path / "mmcv/ops.py").write_text(STAND_IN)
    (manual,) = (snippet for snippet in snippets("docs/mmcv.md") if "patch()" in snippet)
    before = "from mmcv.ops import *\npool = RoIPointPool3d()\n"
    run_script(before + manual + CHECKS, cwd=tmp_path)
