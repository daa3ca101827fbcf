import json
import re
import shutil

import pytest
from fake_server import completion, prompt_of
from peft import PeftModel
from real_server import serving
from support import TEMPLATE, python, record, whowhen, write_rows
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from whowhen import read_logs
from whowhen.models.chat.prompts import prompt_for
from whowhen.models.chat.questions import Question
from whowhen.models.generator import load_generator
from whowhen.records import Excerpt


@pytest.fixture(scope="module")
def merged(tmp_path_factory, generator):
    out = tmp_path_factory.mktemp("export") / "merged"
    assert whowhen("export", generator, "--out", out).ok().out == ""
    return out


def answers(logs, model, *options):
    return whowhen("attribute", logs, "--model", model, "--json", *options).rows()


def trained_prompts(generator, logs):
    cutter = load_generator(generator).cutter
    return [prompt_for(Question("which_step", Excerpt.of(log), True), cutter) for log in read_logs(logs)]


@pytest.mark.parametrize("strategy", ["all_at_once", "step_by_step", "binary_search"])
def test_an_export_gives_its_adapters_answers(merged, generator, two, strategy):
    expected = answers(two, generator, "--strategy", strategy)
    assert answers(two, merged, "--strategy", strategy) == [
        row | {"scores": pytest.approx(row["scores"], abs=1e-4)} for row in expected
    ]


def test_an_export_on_the_hub_keeps_its_settings(hub, merged, two):
    hub.add("me/merged", merged)
    assert answers(two, "me/merged") == answers(two, merged)


def test_an_export_knows_its_training_tasks(merged, recipe, two, tmp_path):
    command = (
        "eval",
        "--model",
        merged,
        "--data",
        two,
        "--strategy",
        "all_at_once",
        "--out",
        tmp_path / "out",
    )
    whowhen(*command, "--recipe", recipe).refused(merged, "Leave out --recipe")
    assert "NOT held out" in whowhen(*command).ok().out


def test_a_real_server_writes_what_plain_peft_does(merged, generator, base_model, two, tmp_path):
    with serving(merged, tmp_path / "server.log"):
        answers(two, f"openai:{merged}", "--max-tokens", "24", "--cache", tmp_path)
    served = [json.loads(path.read_text())["text"].strip() for path in (tmp_path / "replies").iterdir()]
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base_model), generator)
    tokenizer = AutoTokenizer.from_pretrained(base_model)

    def greedy(prompt):
        inputs = tokenizer.apply_chat_template(
            prompt.messages, add_generation_prompt=True, return_tensors="pt"
        )
        output = model.generate(**inputs, max_new_tokens=24, do_sample=False)
        return tokenizer.decode(output[0, len(prompt.ids) :], skip_special_tokens=True).strip()

    prompts = trained_prompts(generator, two)
    assert served and set(served) <= set(map(greedy, prompts))  # an unclear reply is not cached
    with model.disable_adapter():
        assert greedy(prompts[0]) not in served


def test_a_served_export_gets_the_prompts_of_its_training_without_torch(server, merged, generator, two):
    write_rows(two, [record(history=[{"name": "Coder", "content": "price total " * 40}] * 2)])
    server.reply = lambda request: completion("Step: 0")
    result = python("-X", "importtime", "-m", "whowhen", "attribute", two, "--model", f"openai:{merged}").ok()
    assert not re.search(r"\| +torch$", result.err, re.MULTILINE)
    prompts = trained_prompts(generator, two)
    assert any(prompt.characters_cut for prompt in prompts)
    assert sorted(map(prompt_of, server.requests)) == sorted(own.messages[0]["content"] for own in prompts)


def test_an_export_neither_samples_nor_thinks(generator, base_model, tmp_path):
    base = shutil.copytree(base_model, tmp_path / "base")
    GenerationConfig(do_sample=True, repetition_penalty=1.3, eos_token_id=[1, 2]).save_pretrained(base)
    (base / "chat_template.jinja").write_text(
        TEMPLATE + "{% if enable_thinking is false %}</think>{% endif %}"
    )
    manifest = shutil.copytree(generator, tmp_path / "adapter") / "whowhen.json"
    manifest.write_text(manifest.read_text().replace(str(base_model), str(base)))
    out = tmp_path / "out"
    whowhen("export", manifest.parent, "--out", out).ok()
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
