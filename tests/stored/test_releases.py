"""What earlier releases stored opens whole. write_v1.py and write_v2.py wrote the files: never edit them."""

import json
import shutil
from pathlib import Path

import pytest
from support import manifest, read_rows, snapshot, whowhen

STORED = Path(__file__).parent
PRINTED = {
    (version, row["command"]): row["rows"]
    for version in ("v1", "v2")
    for row in read_rows(STORED / version / "printed.jsonl")
}
CLASSIFIERS = {"v1": "classifier", "v2": "signals"}
TRAINED_ON = {"v1": "logs", "v2": "logs.jsonl"}
HUB_NAMES = "--repo me/finder --base-model maker/base"
both = pytest.mark.parametrize("version", CLASSIFIERS)


@pytest.fixture(autouse=True)
def copy(version, tmp_path, monkeypatch):
    """The adapters find their base from the working directory."""
    folder = shutil.copytree(STORED / version, tmp_path / version)
    shutil.copytree(STORED / "v1" / "tiny-base", folder / "tiny-base", dirs_exist_ok=True)
    monkeypatch.chdir(folder)


def command(words):
    return whowhen(*words.split()).ok()


def assert_kept(now, then, place="rows"):
    """Records may have gained fields, and processors round differently."""
    if place.endswith(".evidence") and isinstance(then, list):  # now only a few of its lines are given
        assert {own["text"] for own in now} <= {own["text"] for own in then}, place
        return
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, value in enumerate(then):
            assert_kept(now[index], value, f"{place}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-3, abs=1e-7) if isinstance(then, float) else then), place


@pytest.mark.parametrize(("version", "words"), PRINTED)
def test_adapters_labels_prepared_logs_and_predictions_give_what_they_gave(version, words):
    assert_kept(command(words).rows(), PRINTED[version, words])


@both
def test_an_adapters_baselines_give_what_they_gave(version):
    command(f"eval --model {CLASSIFIERS[version]} --data new.jsonl --hardware fp32.yaml --out again")
    stored = sorted(Path("eval").glob("*.jsonl"))
    assert len(stored) >= 4
    for path in stored:
        assert_kept(read_rows("again" / Path(path.name)), read_rows(path), path.name)


@both
@pytest.mark.parametrize("folder", ["run", "eval"])
def test_results_are_reported_and_quoted_on_a_card(version, folder):
    data = TRAINED_ON[version] if folder == "run" else "new.jsonl"
    assert "structure ranker" in command(f"report {folder} --data {data} --out report").out
    command(f"publish {CLASSIFIERS[version]} {HUB_NAMES} --results {folder} --dry-run --out staged")
    card = Path("staged/README.md").read_text()
    for row in json.loads(Path(folder, "metrics.json").read_text())["rows"]:
        if row["system"] == "classifier":
            assert (
                f"value: {round(row['step_accuracy'], 4)}\n      name: step accuracy, {row['strategy']}"
                in card
            )


@pytest.mark.parametrize(("version", "name"), [("v1", "classifier"), ("v2", "plain"), ("v2", "specialist")])
def test_a_classifier_is_published_in_the_present_format_with_its_scores(version, name):
    command(f"publish {name} {HUB_NAMES} --dry-run --out staged")
    record = manifest(Path("staged"))
    assert record["format_version"] == 3
    record["recipe"]["model"] = "tiny-base"
    Path("staged/whowhen.json").write_text(json.dumps(record))
    words = f"attribute new.jsonl --model {name} --strategy all_at_once --hardware fp32.yaml --json"
    assert_kept(command(words.replace(name, "staged")).rows(), PRINTED[version, words])


@both
def test_a_generator_is_published_and_continued(version):
    command(f"publish generator {HUB_NAMES} --dry-run")
    grpo = "grpo.max_steps=1 grpo.max_completion_length=2"
    command(
        f"train generator.yaml --data new.jsonl --from generator --out next {grpo} input.analysis_tokens=9"
    )
    assert manifest(Path("next"))["recipe"]["input"]["analysis_tokens"] == 0  # GRPO teaches no new form
    (earlier,) = manifest(Path("next"))["earlier"]
    assert earlier["data_hash"] == json.loads(Path("generator/run.json").read_text())["data"]


@both
def test_a_classifier_is_continued(version):
    name = CLASSIFIERS[version]
    command(f"train {name}.yaml --data prepared --from {name} --out next training.num_train_epochs=0")
    assert manifest(Path("next"))["losses"] == manifest(Path(name))["losses"]
    assert all(row["tokens"] for row in command("attribute prepared --model next --json").rows())


@both
def test_a_run_keeps_the_prepared_folds(version):
    path = Path("prepared/prepared.json")
    record = json.loads(path.read_text())
    # Swapped, because assigning them afresh may well give the stored ones.
    folds = record["folds"]["0"] = {task: 1 - fold for task, fold in record["folds"]["0"].items()}
    path.write_text(json.dumps(record))
    settings = "protocol.only_folds=0 protocol.strategies=all_at_once training.num_train_epochs=0"
    command(f"run {CLASSIFIERS[version]}.yaml --data prepared --out again {settings}")
    held_out = {row["id"].removeprefix("w-") for row in read_rows(Path("again/predictions.jsonl"))}
    assert held_out == {f"{task}-{run}" for task, fold in folds.items() if fold == 0 for run in (0, 1)}


@pytest.mark.parametrize("version", ["v1"])
def test_an_unfinished_run_is_left_as_it_is_and_its_adapter_answers(version):
    before = snapshot(Path())
    asked = whowhen("run", "classifier.yaml", "--data", "prepared", "--out", "unfinished-run")
    asked.refused("an earlier release", "Pass a new folder")
    assert snapshot(Path()) == before
    fold = "folds/seed-0-fold-0"
    then = read_rows(Path("run", fold, "predictions.jsonl"))[0]
    words = f"attribute prepared --id {then['id']} --model unfinished-run/{fold}/adapter --hardware fp32.yaml"
    assert_kept(command(f"{words} --json").rows()[0]["scores"], then["scores"])
