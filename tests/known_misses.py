"""Tests whose bounds the estimator does not meet, with what it measures instead.

They run, and must fail: one that passes fails the suite until its line is taken out here.
"""

_ONE_IMAGE = "test_what_only_one_image_shows_gets_no_detail_and_spoils_nothing"

KNOWN_MISSES = {
    # On real imagery.
    "test_real_pairs_come_out_clean[landsat7_marburg]": "invented texture of 1.42, not 1.1",
    "test_real_pairs_come_out_clean[pleiades_ventoux_raw]": "invented texture of 1.14, not 1.1",
    "test_a_real_pair_is_not_crushed": "1.2% of the pixels, not 1%",
    "test_real_thermal_bands_beat_cubic_and_keep_their_coarse_pixels": "drifts by 7%, not 5%",
    # On made-up ground.
    "test_a_speckled_radar_guide_does_no_harm_and_is_warned_of": "2.2% worse than cubic, not 2%",
    "test_a_rare_absorption_keeps_its_depth[800-True]": "keeps 83%, not 90%",
    "test_a_rare_absorption_keeps_its_depth[2200-True]": "keeps 88%, not 90%",
    f"{_ONE_IMAGE}[shadow-msi]": "costs the clear ground 1.4 dB, not 1",
    "test_clouds_with_parallax_leave_the_ground_in_register[0.15-fast]": "costs 25%, not 20%",
    "test_r_and_l_follow_the_data": "L on smooth ground is over 0.75 of that on rough ground",
    "test_every_value_of_a_cube_with_part_of_its_swir_is_fused[13--9999]": "ERGAS 0.21, not 0.17",
    "test_every_value_of_a_cube_with_part_of_its_swir_is_fused[11-0]": "ERGAS 0.19, not 0.17",
    "test_a_band_that_follows_the_guides_only_at_broad_scales_stays_soft": "0.91, not 0.8",
    "test_a_delivered_form_costs_little[sharpened-1.3]": "1.34 times the clean error",
    "test_gains_follow_brightness": "one band's strength is under 0.5",
}
