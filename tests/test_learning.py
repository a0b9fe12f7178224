"""What `train` hands to the trainer."""

import pytest

from bandfusion.algorithms import workflows
from bandfusion.algorithms.methods.network import checkpoint as checkpoints
from bandfusion.algorithms.workflows import learning

pytestmark = pytest.mark.conda


@pytest.mark.parametrize(
    ("settings", "rows"), [({}, 48 - 16), ({"from_scratch": True, "hold_out": False}, 48)]
)
def test_no_example_shows_the_held_out_strip(pair, monkeypatch, settings, rows):
    given, examples, path = [], learning.Examples, pair.folder / "m.npz"
    monkeypatch.setattr(learning, "Examples", lambda *a: given.append(a[0]) or examples(*a))
    workflows.train([(pair.pan, pair.ms)], path, model="fast", steps=1, **settings)
    assert [window.ms.shape for (windows,) in given for window in windows] == [(rows, 48)]
    assert checkpoints.load(path).training["rate"] == pytest.approx(1e-3)
