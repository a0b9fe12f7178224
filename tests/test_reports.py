"""The figures and pictures of the reports, by value."""

import numpy as np
import pytest

from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.report.decomposition import Reproduction
from bandfusion.algorithms.report.display import Stretch


def test_a_stretch_spans_the_valid_pixels_but_for_one_percent_at_each_end():
    image = Image.of(np.r_[0:101, np.nan][None] * [[[1]], [[2]], [[3]]])
    stretch = Stretch.of(image, [2, 1, 0])
    assert (stretch.low.tolist(), stretch.high.tolist()) == ([3, 2, 1], [297, 198, 99])
    drawn = stretch.rgba(image)[0]
    assert drawn[[1, 50, 100]].tolist() == [[0, 0, 0, 255], [127, 127, 127, 255], [255] * 4]
    assert drawn[101, 3] == 0


def test_a_bands_misfit_is_a_percentage_of_its_level():
    observed = np.full((3, 2), 200.0)
    fit = Reproduction(observed, observed + np.outer([2, 30, 8], [1, -1]), np.array([1, 5, 6]), {})
    assert fit.percent == pytest.approx([1, 15, 4])
    assert fit.summary == "4.0% in the median band, and at most 15.0%, in band 5"
