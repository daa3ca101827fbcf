import json
import re
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub import ModelCard
from support import DIAGNOSED, ROOT, TEMPLATE, manifest, marked_records, whowhen, write_rows
from transformers import AutoTokenizer

from whowhen import Injection, build_prompt, load_model, read_logs, write_logs
from whowhen.data.catalogue import FACTS
from whowhen.models.chat.prompts import prompt_ids
from whowhen.models.generator import load_generator
from whowhen.models.manifest import read_manifest
from whowhen.publishing.portable import write_portable_manifest

KEYS = ["Analysis", "Step", "Agent", "Fault", "Fix"]
HOSTILE = "<img src=x>\n---\nlicense: mit\n[a](b) | {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    rows = [row | {"subset": HOSTILE, "synthetic": True} for row in marked_records(4)]
    return write_rows(tmp_path_factory.mktemp("data") / "small.jsonl", rows)


@pytest.fixture(scope="module")
def run(tmp_path_factory, recipe, small):
    out = tmp_path_factory.mktemp("results") / "run"
    protocol = ("protocol.only_folds=0", "protocol.strategies=all_at_once")
    whowhen("run", recipe, "--data", small, "--out", out, *protocol).ok()
    return out


@pytest.fixture(scope="module")
def whole(tmp_path_factory, recipe, small):
    out = tmp_path_factory.mktemp("trained") / "whole"
    whowhen("train", recipe, "--data", small, "--out", out).ok()
    return out


@pytest.fixture
def card(publish, tmp_path):
    def staged(adapter, *options):
        publish(adapter, "--dry-run", "--out", tmp_path / "staged", *options).ok()
        return ModelCard.load(tmp_path / "staged" / "README.md")

    return staged


def evaluate(adapter, rows, out, *flags):
    data = write_rows(out.with_suffix(".jsonl"), rows)
    flags = flags or ("--strategy", "all_at_once")
    whowhen("eval", "--model", adapter, "--data", data, *flags, "--out", out).ok()
    return out


def test_without_results_or_a_licence_the_card_claims_neither(card, adapter):
    own = card(adapter)
    assert (own.data.base_model, own.data.license) == ("maker/base", "unknown")
    assert own.data.eval_results is None and own.data.datasets is None
    assert "This adapter was not evaluated." in own.text and "24 labelled logs" in own.text
    assert "annotators" not in own.text and "synthetic" not in own.text
    assert "at most 24 tokens of a step" in own.text and "falls towards 8." in own.text


def test_the_released_adapters_card_has_the_committed_figures(hub, base_model, tmp_path):
    released = shutil.copytree(ROOT / "checkpoints" / "general", tmp_path / "released")
    repo = hub.add(manifest(released)["recipe"]["model"], base_model)  # for a tokenizer
    repo.commits[manifest(released)["base_revision"]] = repo.files
    results = shutil.copytree(ROOT / "eval" / "results" / "general-who-and-when", tmp_path / "results")
    # A card takes only a run of the adapter's own recipe and data.
    metrics, job = (json.loads((results / name).read_text()) for name in ("metrics.json", "run.json"))
    metrics["recipe"] = manifest(released)["recipe"] | {"protocol": metrics["recipe"]["protocol"]}
    (results / "metrics.json").write_text(json.dumps(metrics))
    (results / "run.json").write_text(json.dumps(job | {"data": manifest(released)["data_hash"]}))
    command = ("publish", released, "--repo", "me/finder", "--license", "MIT", "--results")
    whowhen(*command, results).ok()
    own = ModelCard(hub.repos["me/finder"].files["README.md"].decode())
    assert (own.data.base_model, own.data.license) == ("HuggingFaceTB/SmolLM2-135M-Instruct", "mit")
    assert own.data.datasets == ["Kevin355/Who_and_When"] and "Who_and_When) | MIT |" in own.text
    rows = json.loads((results / "metrics.json").read_text())["rows"]
    assert [(r.dataset_config, r.metric_name, r.metric_value) for r in own.data.eval_results] == [
        (
            row["subset"],
            f"{what} accuracy, {row['strategy']} (the recipe, cross-validated)",
            round(row[f"{what}_accuracy"], 4),
        )
        for row in rows
        if row["system"] == "classifier"
        for what in ("agent", "step")
    ]
    for line in (results / "table.md").read_text().splitlines():
        assert line in own.text  # the protocol, and every baseline
    assert "the recipe, not these weights" in own.text and "that paper's annotators" in own.text
    # Only a model labelled tau-airline, so the adapter's baselines know nothing of it.
    for name in ("tau-airline", *manifest(released)["data_sets"]):
        assert f"| [{FACTS[name].title}](" in own.text


def test_synthetic_logs_are_marked_and_their_subset_is_not_named(card, whole, run):
    own = card(whole, "--results", run)
    assert "synthetic-data" in own.data.tags and "4 of the logs are synthetic" in own.text
    assert own.data.license == "unknown"
    assert {result.dataset_config for result in own.data.eval_results} == {"own logs 1"}
    assert "### own logs 1 (" in own.text and "img" not in own.content


def test_injected_and_model_labelled_logs_are_counted_apart(card, publish, recipe, two, tmp_path):
    logs = read_logs(write_rows(two, marked_records(3)))
    by_people = [replace(log, subset="Hand-Crafted") for log in logs[:3]]
    by_model = [replace(logs[3], subset="private", label=replace(logs[3].label, by="model:teacher"))]
    fault = {"subset": "private", "synthetic": True, "injection": Injection("origin", "omission", False)}
    write_logs([*by_people, *by_model, *(replace(log, **fault) for log in logs[4:])], tmp_path / "mix.jsonl")
    mixed = tmp_path / "mixed"
    whowhen(
        "train", recipe, "--data", tmp_path / "mix.jsonl", "--out", mixed, "training.num_train_epochs=0"
    ).ok()
    text = card(mixed).text
    assert "2 of the synthetic ones have an injected fault" in text
    assert "**1 of the logs are model-labelled.**" in text and "of those" not in text
    assert "publisher's own logs" in text and "not recorded" not in text  # though no person labelled one
    older = {key: value for key, value in manifest(mixed).items() if key not in ("data_sets", "own_logs")}
    (mixed / "whowhen.json").write_text(json.dumps(older))
    publish(mixed, "--dry-run", "--out", tmp_path / "older").ok()
    assert "were not recorded, so this card may lack some" in (tmp_path / "older" / "README.md").read_text()


def test_no_file_subset_or_speaker_is_named_and_the_scores_stay(publish, recipe, base_model, hub, tmp_path):
    rows = json.loads(json.dumps(marked_records(6)).replace("Planner", "jane.doe@acme.example"))
    first = write_rows(tmp_path / "acme-merger.jsonl", rows[:6])
    second = write_rows(tmp_path / "globex.jsonl", [row | {"subset": "aegis-globex"} for row in rows[6:]])
    data, old, new = ("--data", first, "--data", second), tmp_path / "acme-old", tmp_path / "acme-new"
    whowhen("train", recipe, *data, "--out", old, "training.run_name=acme").ok()
    whowhen("train", recipe, *data, "--out", new, "--from", old).ok()
    staged = tmp_path / "staged"
    publish(new, "--dry-run", "--out", staged).ok()
    for path in staged.iterdir():
        assert not re.search(rb"acme|globex|jane|" + re.escape(bytes(tmp_path.parent)), path.read_bytes()), (
            path
        )
    hub.add("maker/base", base_model)
    tables = [
        whowhen("eval", "--model", own, *data, "--strategy", "all_at_once").ok().out for own in (new, staged)
    ]
    assert tables[0] == tables[1]


@pytest.mark.parametrize("name", ["v1/classifier", "v2/specialist"])
def test_an_earlier_releases_adapter_is_staged_without_its_names(name, tmp_path):
    stored = ROOT / "tests" / "stored" / name
    write_portable_manifest(tmp_path, read_manifest(stored), "maker/base", None)
    names = [*manifest(stored)["speakers"], *filter(None, manifest(stored)["step_counts"])]
    text = (tmp_path / "whowhen.json").read_text()
    assert names and not [own for own in names if json.dumps(own) in text]


def test_a_folds_adapter_may_quote_its_run(card, run, tmp_path):
    fold = shutil.copytree(run / "folds" / "seed-0-fold-0" / "adapter", tmp_path / "fold")
    text = card(fold, "--results", run).text
    assert "This is one of those adapters." in text and "Only fold 0 was run" in text


def test_each_stage_of_a_folds_generator_is_published_alone_with_its_own_figures(
    hub, publish, generator_recipe, small, tmp_path
):
    run, settings = tmp_path / "run", ["protocol.only_folds=0", "protocol.strategies=all_at_once"]
    settings += ["input.ask_reason=false", "sft.questions=which_step", "grpo.max_steps=1"]
    settings += ["grpo.max_completion_length=2", "grpo.num_generations=2", "grpo.logs_per_step=1"]
    whowhen("run", generator_recipe, "--data", small, "--out", run, *settings).ok()
    metrics = json.loads((run / "metrics.json").read_text())
    for row in metrics["rows"]:  # or two stages that both know nothing would tie
        row["step_accuracy"] = {"sft": 0.25, "generator": 0.75}.get(row["system"], 0)
    (run / "metrics.json").write_text(json.dumps(metrics))
    final = run / "folds" / "seed-0-fold-0" / "adapter"
    stages = [(final, "included GRPO", 0.75), (final / "sft", "had no GRPO", 0.25)]
    for number, (stage, words, accuracy) in enumerate(stages):
        publish(stage, "--repo", f"me/{number}", "--results", run).ok()
        files = hub.repos[f"me/{number}"].files
        assert not [name for name in files if "sft" in name]
        assert json.loads(files["whowhen.json"])["rewards"] == manifest(stage)["rewards"]
        own = ModelCard(files["README.md"].decode())
        assert words in own.text and "This is one of those adapters." in own.text
        assert own.data.eval_results[-1].metric_value == accuracy
    assert re.search(r"rows are \*SFT alone\*.*^\| SFT alone ", own.text, re.MULTILINE | re.DOTALL)
    whowhen("export", final, "--out", tmp_path / "merged").ok()
    assert not list((tmp_path / "merged").rglob("*sft*"))
    assert manifest(tmp_path / "merged" / "whowhen")["rewards"]


def test_an_eval_counts_only_for_its_own_adapter_on_new_tasks(card, publish, whole, adapter, tmp_path):
    seen = evaluate(whole, marked_records(1), tmp_path / "seen")
    publish(whole, "--results", seen).refused(seen / "metrics.json", "not held out")
    new = evaluate(whole, marked_records(6)[8:], tmp_path / "new")
    publish(adapter, "--results", new).refused(new / "run.json", "another model")
    own = card(whole, "--results", new)
    assert "measure these weights" in own.text and "trained on none of these tasks" in own.text
    row = json.loads((new / "metrics.json").read_text())["rows"][-1]
    assert [r.metric_value for r in own.data.eval_results] == [row["agent_accuracy"], row["step_accuracy"]]


def test_fused_figures_are_not_called_the_adapters_own(card, whole, server, tmp_path):
    fused = evaluate(whole, marked_records(6)[8:], tmp_path / "fused", "--judge", "openai:judge")
    assert "together with a judge, and not the weights alone" in card(whole, "--results", fused).text


def test_a_run_of_another_recipe_or_other_data_is_refused(hub, publish, adapter, generator, run):
    publish(generator, "--results", run).refused(run / "metrics.json", "recipe.kind")
    publish(adapter, "--results", run).refused(run / "run.json", "key data")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("name", "change", "part"),
    [
        ("run.json", lambda own: own.update(base_model="0" * 16), "key base_model"),
        ("metrics.json", lambda own: own["recipe"]["lora"].update(r=64), "recipe.lora.r: is 64"),
        ("metrics.json", lambda own: own["recipe"]["protocol"].update(shuffle_text=True), "a control"),
        ("metrics.json", lambda own: own.pop("rows"), "key rows"),
    ],
)
def test_unfit_results_are_named(publish, whole, run, tmp_path, name, change, part):
    path = shutil.copytree(run, tmp_path / "run") / name
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))
    publish(whole, "--results", path.parent).refused(path, part)
    publish(whole, "--results", tmp_path).refused(tmp_path, "has no metrics.json")


def snippets(hub, publish, adapter, base_model):
    hub.add("maker/base", base_model)
    publish(adapter).ok()
    return re.findall(r"```python\n(.*?)```", hub.repos["me/finder"].files["README.md"].decode(), re.DOTALL)


def test_the_card_names_each_trainings_data_sets_and_their_licences(
    card, publish, generator_recipe, tmp_path
):
    def train(out, subsets, *options):
        rows = [row | {"subset": name} for row, name in zip(marked_records(2), subsets * 2, strict=True)]
        data, short = write_rows(tmp_path / "logs.jsonl", rows), "training.num_train_epochs=0.1"
        whowhen("train", generator_recipe, "--data", data, "--out", out, short, *options).ok()
        return out

    unlicensed = next(facts for facts in FACTS.values() if not facts.licence)
    first = train(tmp_path / "first", ["big-bench-mistake/dyck", unlicensed.name])
    second = train(tmp_path / "second", ["Hand-Crafted", "private-system"], "--from", first)
    assert manifest(second)["data_sets"] == ["who-and-when"]
    assert manifest(second)["earlier"][0]["data_sets"] == sorted(["big-bench-mistake", unlicensed.name])
    text = card(second).text
    for facts in (FACTS["who-and-when"], FACTS["big-bench-mistake"], unlicensed):
        assert f"| [{facts.title}]({facts.source}) | {facts.licence or 'none stated'} |" in text
    assert f"**No licence is stated for {unlicensed.title}.**" in text and "pip install" in text
    assert "publisher's own logs" in text and "private-system" not in text
    assert f"no stated licence ({unlicensed.title})" in publish(second, "--dry-run").ok().err


def test_a_classifiers_snippets_run(hub, publish, adapter, base_model, capsys):
    code, plain = snippets(hub, publish, adapter, base_model)
    exec(code, {})
    answer = load_model(adapter).attribute(DIAGNOSED[0])
    assert capsys.readouterr().out == f"{answer.agent} {answer.step}\n"
    assert "whowhen" not in plain
    exec(plain, loaded := {})
    with loaded["model"].disable_adapter():
        frozen = loaded["model"](**loaded["inputs"], output_hidden_states=True).hidden_states
    assert [own.equal(frozen[layer]) for layer, own in enumerate(loaded["states"][:4])] == [True] * 3 + [
        False
    ]


@pytest.mark.parametrize("quantization", ["none", "nf4"])
def test_a_generators_plain_peft_snippet_gives_whowhens_answer(
    hub, publish, writers, base_model, capsys, quantization
):
    ours, plain = snippets(hub, publish, writers[quantization], base_model)
    exec(ours, with_whowhen := {})
    capsys.readouterr()
    assert "whowhen" not in plain
    exec(plain, with_peft := {})
    written, answer, label = capsys.readouterr().out, with_whowhen["answer"], DIAGNOSED[0].label
    for key, line in zip(KEYS, written.splitlines(), strict=True):
        assert line == f"{key}: {getattr(answer, key.lower())}" == f"{key}: {getattr(label, key.lower())}"
    text = hub.repos["me/finder"].files["README.md"].decode()
    assert re.findall(r"^(\w+): <", text, re.MULTILINE) == KEYS
    assert ("in 4 bits" in text) == (quantization == "nf4")
    assert [{"role": "user", "content": with_peft["prompt"]}] == build_prompt(DIAGNOSED[0], "me/finder")
    # A text that is known by heart would survive the wrong base or template, but its logits would not.
    generator = load_generator(writers[quantization])
    ids = torch.tensor([prompt_ids(build_prompt(DIAGNOSED[0], "me/finder"), generator.cutter)])
    with torch.no_grad():
        expected = generator.model.eval()(ids).logits
        torch.testing.assert_close(
            with_peft["model"](**with_peft["inputs"]).logits, expected, atol=1e-4, rtol=0
        )


def test_an_earlier_releases_generator_keeps_its_form_and_its_template(card, tmp_path):
    stored, base = (
        shutil.copytree(ROOT / "tests/stored/v1" / name, tmp_path / name)
        for name in ("generator", "tiny-base")
    )
    (base / "chat_template.jinja").write_text(TEMPLATE + "{% if enable_thinking is false %}no{% endif %}")
    record = manifest(stored)
    record["recipe"]["model"] = str(base)
    (stored / "whowhen.json").write_text(json.dumps(record))
    text = card(stored).text
    assert re.findall(r"^(\w+): <", text, re.MULTILINE) == ["Step", "Agent", "Reason"]
    messages = build_prompt(DIAGNOSED[0], stored)
    assert f'prompt = """{messages[0]["content"]}"""' in text
    staged = AutoTokenizer.from_pretrained(tmp_path / "staged")
    assert staged.apply_chat_template(messages, add_generation_prompt=True, tokenize=False).endswith("no")
