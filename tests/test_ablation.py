"""The ablation is run seldom, so a rename would otherwise spoil it unseen."""

import pytest

from benchmarks.ablation import stages
from scripts.checkout import ROOT


@pytest.mark.parametrize("name", stages())
def test_a_stage_can_be_switched_off_and_names_a_test_that_exists(name):
    stage = stages()[name]
    path, test = stage.test.partition("[")[0].split("::")
    with stage.off():
        assert f"def {test}(" in (ROOT / path).read_text()
