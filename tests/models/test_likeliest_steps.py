"""A classifier whose language model reads only the steps that the rest of its head finds likeliest."""

from dataclasses import replace

import numpy as np
import pytest
from support import manifest, plain_log, whowhen

from whowhen import load_model, read_logs
from whowhen.records import Excerpt

THREE = "input.likeliest_steps=3"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, recipe, data):
    out = tmp_path_factory.mktemp("likeliest") / "adapter"
    whowhen("train", recipe, "--data", data, "--out", out, THREE).ok()
    return out


@pytest.fixture(scope="module")
def model(trained):
    model = load_model(trained)
    model.open()
    return model


def test_the_text_corrects_only_the_likeliest_steps(model, data):
    corrected = 0
    for log in read_logs(data):
        excerpt, head = Excerpt.of(log), model.head
        view = head.view("which_step", excerpt, head.systems_of(excerpt))
        before = head.logits_without_text(view)
        after = np.log(model.attribute(log).scores) * head.calibration(view).temperature
        change, order = after - before, np.argsort(-before, kind="stable")
        assert np.ptp(change[order[3:]]) < 1e-6
        corrected += np.ptp(change[order[:3]]) > 1e-3
    assert corrected == 24


def test_a_long_log_takes_no_more_tokens_than_three_steps_with_their_context(model):
    assert 0 < model.attribute(plain_log(400)).tokens <= 3 * (32 + 24 + 24)


def test_a_step_is_read_after_the_one_before_it_and_without_any_other(model):
    def states(changed):
        steps = list(plain_log(8).steps)
        steps[changed] = replace(steps[changed], content="other words")
        return model.reader().read(Excerpt.of(plain_log(1, steps=tuple(steps))), [1, 4, 6])[0][1]

    assert np.array_equal(states(1), states(5)) and not np.allclose(states(1), states(3))


def test_a_walk_gives_the_same_verdicts_whatever_comes_later(model):
    short, long = (model.attribute(plain_log(length), "step_by_step").scores for length in (5, 30))
    assert short == long[:5] and short[0] > 0


def test_edited_examples_change_what_is_read(recipe, data, trained, tmp_path):
    from datasets import load_from_disk

    whowhen("prepare", data, "--recipe", recipe, "--out", tmp_path / "ready", THREE).ok()
    whowhen("train", recipe, "--data", tmp_path / "ready", "--out", tmp_path / "same", THREE).ok()
    assert manifest(tmp_path / "same")["losses"] == manifest(trained)["losses"]
    path = str(tmp_path / "ready" / "steps")
    rows = load_from_disk(path, keep_in_memory=True)
    rows.map(lambda row: {"steps": [text.upper() for text in row["steps"]]}).save_to_disk(path)
    whowhen("train", recipe, "--data", tmp_path / "ready", "--out", tmp_path / "edited", THREE).ok()
    assert manifest(tmp_path / "edited")["losses"] != manifest(trained)["losses"]


def test_a_specialist_reads_as_its_start_does(recipe, data, trained, tmp_path):
    whowhen("train", recipe, "--data", data, "--from", trained, "--out", tmp_path).ok()
    assert manifest(tmp_path)["recipe"]["input"]["likeliest_steps"] == 3
