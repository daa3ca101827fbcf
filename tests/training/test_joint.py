"""The head trains with LoRA, the best weights are kept, and any stage starts from an adapter."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import manifest, marked_records, read_rows, whowhen, write_rows

from whowhen import load_model, read_logs
from whowhen.models.manifest import read_manifest
from whowhen.recipe.settings import QUESTIONS
from whowhen.training.classifier import _lessons_in_use
from whowhen.training.examples import TrainingData
from whowhen.training.losses import LogExample, classifier_loss

JOINT = ("head.learning_rate=0.01", "training.validation_share=0.25", "training.keep_best=true")
SHORT = ("training.num_train_epochs=2", "monitor.eval_steps=1", "head.text_penalties=100")


def lora(folder):
    return load_file(folder / "adapter_model.safetensors")


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


@pytest.fixture(scope="module")
def joint(tmp_path_factory, recipe, data):
    out = tmp_path_factory.mktemp("joint") / "adapter"
    with patch("whowhen.training.classifier._LEAST_TO_CALIBRATE", 4):
        whowhen("train", recipe, "--data", data, "--out", out, *JOINT, *SHORT).ok()
    return out


def validation_loss(folder, data):
    model = load_model(folder)
    model.open()
    reader, (_, aside) = model.reader(), TrainingData(read_logs(data)).split(0.25, 0)
    examples = [
        LogExample(own.windows, own.read, _lessons_in_use(model.head, own.log, QUESTIONS), model.head, 1.0)
        for own in aside.step_examples(reader.cutter)
    ]
    with torch.no_grad():
        return float(classifier_loss(reader.backbone, examples)) / len(examples)


def text_weight(head, question):
    return sum(own.text for term in head.terms if (own := term.weights[question]).text is not None)


def test_the_saved_head_and_lora_give_the_best_validation_loss(joint, data):
    curve, kept = manifest(joint)["validation_losses"], str(manifest(joint)["kept_step"])
    assert curve[kept] == min(curve.values()) < curve["0"]
    assert validation_loss(joint, data) == pytest.approx(curve[kept], abs=2e-3)
    heads = read_manifest(joint).heads
    tuned, frozen = (heads[name].terms[2].weights["which_step"] for name in ("model", "frozen"))
    assert tuned.calibration != frozen.calibration


def test_a_training_that_only_harms_keeps_its_start(recipe, data, tmp_path):
    harm = ("head.learning_rate=0", "head.text_penalties=1", "training.learning_rate=0.5")
    result = whowhen("train", recipe, "--data", data, "--out", tmp_path, *JOINT, *harm).ok()
    assert "never lowered the validation loss" in result.err and manifest(tmp_path)["kept_step"] == 0
    assert not any(weight.any() for name, weight in lora(tmp_path).items() if "lora_B" in name)
    assert validation_loss(tmp_path, data) == pytest.approx(
        manifest(tmp_path)["validation_losses"]["0"], abs=2e-3
    )


def test_the_text_weights_learn_and_the_frozen_baseline_keeps_the_fitted_ones(joint, recipe, data, tmp_path):
    untrained = ("training.validation_share=0.25", "head.text_penalties=100", "training.num_train_epochs=0")
    whowhen("train", recipe, "--data", data, "--out", tmp_path / "frozen", *untrained).ok()
    heads, fitted = read_manifest(joint).heads, read_manifest(tmp_path / "frozen").heads["model"]
    for question in QUESTIONS:
        assert np.array_equal(text_weight(heads["frozen"], question), text_weight(fitted, question))
        assert not np.allclose(text_weight(heads["model"], question), text_weight(fitted, question))
    for name, model in (("a", joint), ("b", tmp_path / "frozen")):
        whowhen(
            "eval", "--model", model, "--data", data, "--strategy", "all_at_once", "--out", tmp_path / name
        ).ok()
    tuned, frozen, alone = (
        [row["scores"] for row in read_rows(tmp_path / f"{name}.jsonl")]
        for name in ("a/predictions", "a/frozen_backbone", "b/predictions")
    )
    assert frozen == alone != tuned


def test_keep_best_needs_validation_logs(recipe):
    whowhen("run", recipe, "training.keep_best=true").refused("keep_best", "validation_share")


def test_a_classifier_starts_from_another_and_takes_its_layers(joint, recipe, tmp_path):
    few = write_rows(tmp_path / "few.jsonl", marked_records(4))
    train = ("train", recipe, "--data", few, "--from", joint, "lora.r=4")
    whowhen(*train, "--out", tmp_path / "a", "training.num_train_epochs=0").ok()
    assert same(lora(tmp_path / "a"), lora(joint))
    whowhen(*train, "--out", tmp_path / "b", JOINT[0]).ok()
    own, first = manifest(tmp_path / "b"), manifest(joint)
    assert not same(lora(tmp_path / "b"), lora(joint)) and own["recipe"]["lora"]["r"] == 2
    assert own["losses"][: len(first["losses"])] == first["losses"] != own["losses"]
    assert len(own["earlier"]) == 1 and set(own["task_marks"]) >= set(first["task_marks"])
    heads = read_manifest(tmp_path / "b").heads
    assert not np.allclose(*(text_weight(heads[name], "which_step") for name in ("model", "frozen")))


def test_supervised_training_goes_on_from_a_generator(generator, generator_recipe, joint, tmp_path):
    few = write_rows(tmp_path / "few.jsonl", marked_records(2))
    train = ("train", generator_recipe, "--data", few, "--out", tmp_path / "next", "--from")
    whowhen(*train, joint).refused(joint, "not a generator")
    whowhen(*train, generator).ok()
    first, losses = manifest(generator)["losses"], manifest(tmp_path / "next")["losses"]
    assert losses[: len(first)] == first and losses[len(first)] < first[0]
