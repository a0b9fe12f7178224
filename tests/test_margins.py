"""Tiles that share their margins."""

import numpy as np
from test_sharpen import Tile

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.sources import Derived
from bandfusion.algorithms.core.tiling import Tiling, in_parallel
from bandfusion.algorithms.methods.network.network import Network
from bandfusion.algorithms.pipeline.margins import SharedMargins


def test_each_pixel_is_made_once_in_any_order_and_nothing_is_left():
    random = np.random.default_rng(0)
    values = random.random((2, 70, 90), np.float32)
    image = Image(values, values[0] > 0.1, {1: values[1] > 0.9})
    made = []

    class Counted(Derived):
        def read(self, window):
            made.append(window.area)
            return image.read(window)

    for _ in range(60):
        made.clear()
        area = Window(*random.integers(0, 9, 2).tolist(), *random.integers(1, 90, 2).tolist())
        area, side = area.intersect(Window.whole(image.shape)), int(random.integers(8, 40))
        margin = int(random.integers(1, side // 2 + 1))
        shared = SharedMargins(Counted(image), area, side, margin)
        tiles = list(random.permutation(area.tiles(side)))
        skipped = tiles.pop() if len(tiles) > 1 and random.random() < 0.3 else None
        if skipped:
            shared.skip(skipped)
        for tile, (wide, found) in zip(tiles, in_parallel(shared.read, tiles, Progress(), 3)):
            assert wide == tile.padded(margin, image.shape)
            assert (found.data == wide.cut(values)).all()
            assert (found.valid == wide.cut(image.valid)).all()
            assert (found.band_gaps[1] == wide.cut(image.band_gaps[1])).all()
        needed = area.padded(margin, image.shape).area
        assert sum(made) <= needed if skipped else sum(made) == needed
        assert not shared._cells


def test_the_60_m_step_adds_nothing_to_the_networks_work(tmp_path, monkeypatch):
    scene, areas, call = Tile(tmp_path, 648), [], Network.__call__

    def counted(network, chip, window, progress):
        areas.append(window.area)
        return call(network, chip, window, progress)

    monkeypatch.setattr(Network, "__call__", counted)
    progress = Progress(log=lambda _: areas.clear())
    workflows.sharpen(scene.stacks, scene.out, tiling=Tiling(324, 2), progress=progress)
    assert 1 <= sum(areas) / 648**2 < 1.15
