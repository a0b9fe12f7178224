"""The plan of tiles and threads."""

import numpy as np
import pytest

from bandfusion.algorithms.core import tiling
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.pair import Pair, trusted_count
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.tiling import Tiling

SCENE = Window(0, 0, 16384, 16384)


@pytest.mark.parametrize("cores", [1, 2, 8, 16, 128])
@pytest.mark.parametrize(("bytes_per_pixel", "held"), [(56, 15e6), (154, 15e6), (124, 120e6)])
def test_memory_does_not_grow_with_the_cores(monkeypatch, cores, bytes_per_pixel, held):
    monkeypatch.setattr(tiling, "core_count", lambda: cores)
    plan = Tiling.plan(SCENE, bytes_per_pixel, 40, 256, held)
    assert held + plan.threads * bytes_per_pixel * (plan.side + 80) ** 2 < 500e6
    assert plan.threads >= min(cores, 16) / 2
    assert plan.side == 1024 or cores > 2


def test_a_sample_of_many_guides_is_smaller_unless_it_is_the_whole_scene():
    def sampled(guides, side):
        fine, coarse = np.zeros((guides, 6 * side, 6 * side), "f"), np.zeros((2, side, side), "f")
        images = (Image(data, np.ones(data.shape[1:], bool)) for data in (fine, coarse))
        return trusted_count(Pair(*images, Geometry((6, 6))).sample(Progress()))

    assert sampled(10, 240) == 240**2
    assert 30_000 < sampled(10, 300) < 40_000
    assert sampled(4, 300) == 300**2
