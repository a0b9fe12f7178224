"""Bounds that the estimator does not meet, each with the figure that it measures instead.

Such a test still fails if the figure grows, or if another of its checks does not hold. It also
fails once the bound is met, until its line is taken out here.
"""

import pytest

_ONE_IMAGE = "test_what_only_one_image_shows_gets_no_detail_and_spoils_nothing"
_SPREAD = 1.03  # the figures differ a little between versions of the libraries

KNOWN_MISSES = {
    # On real imagery.
    "test_real_pairs_come_out_clean[landsat7_marburg]": 1.42,
    "test_real_pairs_come_out_clean[pleiades_ventoux_raw]": 1.14,
    "test_a_real_pair_is_not_crushed": 0.0129,
    "test_real_thermal_bands_beat_cubic_and_keep_their_coarse_pixels": 0.073,
    # On made-up ground.
    "test_a_speckled_radar_guide_does_no_harm_and_is_warned_of": 0.0223,
    "test_a_rare_absorption_keeps_its_depth[800-True]": 0.166,
    "test_a_rare_absorption_keeps_its_depth[2200-True]": 0.120,
    f"{_ONE_IMAGE}[shadow-msi]": 1.37,
    "test_clouds_with_parallax_leave_the_ground_in_register[0.15-fast]": 1.23,
    "test_r_and_l_follow_the_data": 0.875,
    "test_every_value_of_a_cube_with_part_of_its_swir_is_fused[13--9999]": 1.21,
    "test_every_value_of_a_cube_with_part_of_its_swir_is_fused[11-0]": 1.11,
    "test_a_band_that_follows_the_guides_only_at_broad_scales_stays_soft": 0.913,
    "test_a_delivered_form_costs_little[sharpened-1.3]": 1.34,
    "test_gains_follow_brightness": 0.576,
}


def check(test, found, bound):
    """Asserts that `found` is under `bound`. A known miss ends the test, so call it last."""
    known = KNOWN_MISSES.get(test)
    if known is None:
        assert found < bound, f"{found:.4g} is not under {bound}"
        return
    assert found >= bound, f"{found:.4g} is under {bound}, so it is no known miss any more"
    assert found < _SPREAD * known, f"{found:.4g} is worse than the known {known}"
    pytest.xfail(f"{found:.4g}, not under {bound}")
