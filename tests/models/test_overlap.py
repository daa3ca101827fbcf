import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import steps

from whowhen import Step
from whowhen.models.classifier.features import OVERLAP_FEATURES, overlap
from whowhen.records import Excerpt


def test_a_new_number_that_reaches_the_conclusion_stands_out():
    texts = ["Count the crates", "The crates number 17", "Hmm", "Count the crates", "Answer 17"]
    rows = overlap(Excerpt("Count the crates", tuple(Step("A", text) for text in texts)))
    half = np.log(2) / 2
    assert rows[1] == pytest.approx([2 / 5, 2 / 5, 2 / 5, 1 / 3, half, half, 1, 2 / 7])
    assert rows[3] == pytest.approx([3 / 4, 0, 0, 0, 0, 0, 0, 0])


@given(st.lists(steps, min_size=1, max_size=6).map(tuple))
def test_any_text_gives_finite_features(own):
    rows = overlap(Excerpt("", own))
    assert rows.shape == (len(own), OVERLAP_FEATURES) and np.isfinite(rows).all()
