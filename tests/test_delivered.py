"""Pansharpening's claims on real imagery, as vendors deliver it."""

import numpy as np
import pytest

from bandfusion.algorithms.quality.artefacts import artefacts
from benchmarks import delivered


@pytest.fixture(scope="module")
def shares(data, tmp_path_factory):
    """Each of our methods' ERGAS over the best peer's, case by case."""
    tmp_path = tmp_path_factory.mktemp("delivered")
    best = delivered.best_classical(data)
    return [
        np.array([delivered.ergas_of(method, data, *case, tmp_path) / best[case] for case in best])
        for method in delivered.OURS
    ]


def test_delivered_forms_beat_the_best_classical_peer(shares):
    dccnp, _, classical = shares
    assert dccnp.max() < 1 and dccnp.mean() <= 0.83 and classical.mean() <= 0.95


def test_fast_is_close_behind_dccnp(shares):
    dccnp, fast, _ = shares
    assert fast.mean() <= 1.04 * dccnp.mean()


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
def test_real_pairs_come_out_clean(data, name, assert_under):
    fused, chip = delivered.fused_in_memory("dccnp", *delivered.real_pairs(data)[name])
    found = artefacts(fused, chip)
    assert found.crushed_share <= 0.005
    assert abs(delivered.ndvi_shift(fused, chip, *delivered.RED_AND_NIR.get(name, (2, 3)))) < 0.01
    # Matching the bands moves some by a fifth of a pixel, which counts as misfit here.
    assert delivered.broad_misfit(fused, chip) < 0.04
    assert_under(found.invented_texture, 1.1)
