"""Pansharpening's claims on real imagery, as vendors deliver it."""

import numpy as np
import pytest

from bandfusion.algorithms.quality.artefacts import artefacts
from benchmarks import delivered


def test_delivered_forms_beat_the_best_classical_peer(data, tmp_path):
    best = delivered.best_classical(data)
    dccnp, fast, classical = (
        np.array([delivered.ergas_of(method, data, *case, tmp_path) / best[case] for case in best])
        for method in delivered.OURS
    )
    assert dccnp.max() < 1 and classical.mean() <= 0.95 and fast.mean() <= 1.04 * dccnp.mean()
    assert dccnp.mean() <= 0.83


@pytest.mark.parametrize(
    "name",
    [
        "ikonos_sichuan_town",
        "landsat7_marburg",
        "pleiades_ventoux_raw",
        "spacenet6_rotterdam",
        "worldview3_float",
    ],
)
def test_real_pairs_come_out_clean(data, name):
    fused, chip = delivered.fused_in_memory("dccnp", *delivered.real_pairs(data)[name])
    found = artefacts(fused, chip)
    assert not found.are_visible, found
    assert abs(delivered.ndvi_shift(fused, chip, *delivered.RED_AND_NIR.get(name, (2, 3)))) < 0.01
    # Matching the bands moves some by a fifth of a pixel, which counts as misfit here.
    assert delivered.broad_misfit(fused, chip) < 0.04
