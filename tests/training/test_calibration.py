import numpy as np
import pytest
from scipy.special import softmax

from whowhen.training import calibration


def drawn(generator, count):
    """Logits of logs of many lengths, and labels that follow them."""
    logits = [generator.normal(scale=1.5, size=generator.integers(3, 60)) for _ in range(count)]
    return logits, [int(generator.choice(len(row), p=softmax(row))) for row in logits]


@pytest.mark.parametrize("sharpness", [0.7, 1, 2.5])
def test_the_temperature_undoes_too_much_or_too_little_confidence(sharpness):
    logits, labels = drawn(np.random.default_rng(0), 1000)
    found = calibration.temperature([row * sharpness for row in logits], labels)
    assert found == pytest.approx(sharpness, rel=0.08)


@pytest.mark.parametrize("count", [4, 19, 99])
@pytest.mark.parametrize("sharpness", [1, -1])
def test_suspects_hold_the_decisive_step_four_times_in_five_however_bad_the_model(count, sharpness):
    generator, hits = np.random.default_rng(1), []
    for _ in range(150):
        logits, labels = drawn(generator, count + 20)
        logits = [row * sharpness for row in logits]
        floor = calibration.suspect_floor(logits[:count], labels[:count])
        for row, label in zip(logits[count:], labels[count:], strict=True):
            hits.append(row.argmax() == label or softmax(row)[label] * len(row) >= floor)
    assert np.mean(hits) == pytest.approx(0.8, abs=0.035)


def test_too_few_logs_to_promise_anything_make_every_step_a_suspect():
    assert calibration.suspect_floor([np.array([9.0, 0])] * 3, [0] * 3) == 0
