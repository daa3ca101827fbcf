import json
import re
import shutil

import pytest
import torch
from fake_server import completion, prompt_of
from real_server import serving
from safetensors.torch import load_file
from support import DIAGNOSED, TEMPLATE, manifest, python, record, whowhen, write_rows
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from whowhen import build_prompt, read_logs
from whowhen.models.generator import load_generator

FIELDS = ("analysis", "step", "agent", "fault", "fix")


@pytest.fixture(scope="module")
def writer(writers):
    return writers["none"]


@pytest.fixture(scope="module")
def merged(tmp_path_factory, writer):
    out = tmp_path_factory.mktemp("export") / "merged"
    assert whowhen("export", writer, "--out", out).ok().out == ""
    return out


def answers(logs, model, *options):
    return whowhen("attribute", logs, "--model", model, "--json", *options).rows()


def diagnoses(rows):
    return [[row[field] for field in FIELDS] for row in rows]


@pytest.mark.parametrize("strategy", ["all_at_once", "step_by_step", "binary_search"])
def test_an_export_gives_its_adapters_answers(merged, writer, diagnosed, strategy):
    expected = answers(diagnosed, writer, "--strategy", strategy)
    assert answers(diagnosed, merged, "--strategy", strategy) == [
        row | {"scores": pytest.approx(row["scores"], abs=1e-4)} for row in expected
    ]


def test_a_qlora_adapter_is_merged_into_the_4_bit_values_that_it_was_trained_on(writers, tmp_path):
    whowhen("export", writers["nf4"], "--out", tmp_path / "out").ok()
    assert "quantization" not in (tmp_path / "out" / "config.json").read_text()
    ids = torch.arange(40)[None]
    with torch.no_grad():
        expected = load_generator(writers["nf4"]).model.eval()(ids).logits
        exported = AutoModelForCausalLM.from_pretrained(tmp_path / "out")(ids).logits
    torch.testing.assert_close(exported, expected, atol=1e-3, rtol=0)


def test_an_export_is_in_fp32_or_is_that_rounded_once(merged, writer, tmp_path):
    whowhen("export", writer, "--out", tmp_path / "out", "--dtype", "int4").refused("--dtype", "fp32 or bf16")
    assert "float32" not in whowhen("export", writer, "--out", tmp_path / "out", "--dtype", "bf16").ok().err
    exact, half = (load_file(folder / "model.safetensors") for folder in (merged, tmp_path / "out"))
    assert {weight.dtype for weight in exact.values()} == {torch.float32}
    torch.testing.assert_close(half, {name: own.bfloat16() for name, own in exact.items()}, atol=0, rtol=0)
    assert json.loads((tmp_path / "out" / "config.json").read_text())["dtype"] == "bfloat16"


def test_an_export_on_the_hub_keeps_its_settings(hub, merged, diagnosed):
    hub.add("me/merged", merged)
    assert answers(diagnosed, "me/merged") == answers(diagnosed, merged)


def test_an_export_knows_its_training_tasks(merged, recipe, diagnosed):
    command = ("eval", "--model", merged, "--data", diagnosed, "--strategy", "all_at_once")
    whowhen(*command, "--recipe", recipe).refused(merged, "Leave out --recipe")
    assert "NOT held out" in whowhen(*command).ok().out


@pytest.mark.slow
def test_a_real_server_gives_the_adapters_diagnoses(merged, writer, diagnosed, tmp_path):
    with serving(merged, tmp_path / "server.log"):
        served = answers(diagnosed, f"openai:{merged}", "--max-tokens", "128", "--cache", tmp_path)
    taught = [[getattr(log.label, field) for field in FIELDS] for log in DIAGNOSED]
    assert diagnoses(served) == diagnoses(answers(diagnosed, writer)) == taught


def test_a_served_generator_gets_the_prompts_of_its_training(server, merged, writer, two):
    write_rows(two, [record(history=[{"name": "Coder", "content": "price total " * 40}] * 2)])
    server.reply = lambda request: completion("Step: 0")
    result = python("-X", "importtime", "-m", "whowhen", "attribute", two, "--model", f"openai:{merged}").ok()
    assert not re.search(r"\| +torch$", result.err, re.MULTILINE)
    answers(two, f"openai:{writer}")
    (message,) = build_prompt(read_logs(two)[0], writer)
    assert " ... " in message["content"]
    assert list(map(prompt_of, server.requests)) == [message["content"]] * 2


def test_a_served_adapter_is_evaluated_as_the_training_that_its_folder_holds(
    server, publish, writers, base_model, hub, diagnosed, tmp_path, monkeypatch
):
    hub.add("maker/base", base_model)
    monkeypatch.chdir(tmp_path)
    command = ("eval", "--model", "openai:writer", "--data", diagnosed, "--strategy", "all_at_once")
    server.reply = lambda request: completion("Analysis: odd\nStep: 0\nFault: bad_plan\nFix: redo")
    publish(writers["none"], "--dry-run", "--out", "writer").ok()
    assert "NOT held out" in whowhen(*command, "--out", "first").ok().out
    assert sorted(map(prompt_of, server.requests)) == sorted(
        build_prompt(log, writers["none"])[0]["content"] for log in DIAGNOSED
    )
    assert diagnoses(answers(diagnosed, "openai:writer"))[0] == ["odd", 0, "Solver", "bad_plan", "redo"]
    assert len(server.requests) == 2  # from the cache
    shutil.rmtree("writer")
    publish(writers["nf4"], "--dry-run", "--out", "writer").ok()
    assert manifest(tmp_path / "writer")["recipe"]["input"] == manifest(writers["none"])["recipe"]["input"]
    whowhen(*command, "--out", "first").refused("first")
    whowhen(*command, "--out", "second").ok()
    assert len(server.requests) == 4


def test_an_export_neither_samples_nor_thinks(generator, base_model, tmp_path):
    base = shutil.copytree(base_model, tmp_path / "base")
    GenerationConfig(do_sample=True, repetition_penalty=1.3, eos_token_id=[1, 2]).save_pretrained(base)
    (base / "chat_template.jinja").write_text(
        TEMPLATE + "{% if enable_thinking is false %}</think>{% endif %}"
    )
    path = shutil.copytree(generator, tmp_path / "adapter") / "whowhen.json"
    path.write_text(path.read_text().replace(str(base_model), str(base)))
    out = tmp_path / "out"
    whowhen("export", path.parent, "--out", out).ok()
    config = GenerationConfig.from_pretrained(out)
    assert (config.do_sample, config.repetition_penalty or 1, config.eos_token_id) == (False, 1, [1, 2])
    text = AutoTokenizer.from_pretrained(out).apply_chat_template(
        [{"role": "user", "content": "x"}], tokenize=False
    )
    assert text == "<|im_start|>user\nx<|im_end|>\n</think>"
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if str(tmp_path.parent).encode() in path.read_bytes()]
    assert len({path.stat().st_mode for path in files}) == 1


def test_only_a_generator_is_exported_and_only_to_a_new_folder(adapter, generator, merged, tmp_path):
    whowhen("export", adapter, "--out", tmp_path / "out").refused(adapter, "a classifier", "kind: generator")
    whowhen("export", merged, "--out", tmp_path / "out").refused(merged, "not an adapter")
    whowhen("export", generator, "--out", merged).refused(merged, "nothing is overwritten")
    assert not (tmp_path / "out").exists()
