"""`prepare`'s chat examples, as they are, in TRL's own trainer."""

from importlib.resources import files

import pytest
import torch
from datasets import concatenate_datasets, load_from_disk
from support import make_model, marked_records, whowhen, write_rows
from trl import SFTConfig, SFTTrainer

from whowhen import read_logs
from whowhen.models.generator import chat_cutter
from whowhen.recipe.settings import QUESTIONS
from whowhen.recipe.yaml_files import load_recipe
from whowhen.training.examples import TrainingData
from whowhen.training.losses import AnswerExample, answer_loss


@pytest.mark.parametrize(
    ("template", "thinking_tokens"),
    [("smollm2", 0), pytest.param("qwen3", 0, marks=pytest.mark.slow), ("qwen3", 14)],
)
def test_the_stock_trainer_learns_our_tokens_with_our_loss(
    generator_recipe, tmp_path, template, thinking_tokens
):
    base = make_model(tmp_path / "base", "qwen3")
    published = files("trl").joinpath(f"chat_templates/{template}.jinja").read_text()
    (base / "chat_template.jinja").write_text(published)
    record = marked_records(1)[0]
    record["history"] *= 4
    data = write_rows(tmp_path / "logs.jsonl", [record])
    settings = [f"model={base}", f"input.thinking_tokens={thinking_tokens}"]
    whowhen("prepare", data, *settings, "--recipe", generator_recipe, "--out", tmp_path / "prepared").ok()

    chat = load_from_disk(tmp_path / "prepared" / "chat")
    rows = concatenate_datasets(list(chat.values()))
    config = SFTConfig(tmp_path / "out", max_length=None, use_cpu=True, bf16=False, max_steps=1)
    trainer = SFTTrainer(str(base), config, train_dataset=rows)

    recipe = load_recipe(str(generator_recipe), settings)
    cutter = chat_cutter(recipe)
    ours = TrainingData(read_logs(data)).chat_examples(recipe, cutter, QUESTIONS)
    # TRL also learns the line end after a turn, and the start of a thought, which our prompts hold.
    after, before = cutter.encode("\n"), len(cutter.encode("<think>\n")) if thinking_tokens else 0
    examples = []
    for own, theirs in zip(ours, trainer.train_dataset, strict=True):
        example = AnswerExample.of(own, cutter)
        ids, start = [*example.prompt, *example.answer, *after], len(example.prompt) - before
        assert (theirs["input_ids"], theirs["labels"]) == (ids, [-100] * start + ids[start:])
        examples.append(AnswerExample(ids[:start], ids[start:]))
    assert max(example.tokens for example in examples) > 1024  # TRL's default would cut it
    with torch.no_grad():
        total = sum(float(answer_loss(trainer.model, [example])) for example in examples)
    loss = total / sum(example.targets for example in examples)
    assert trainer.train().training_loss == pytest.approx(loss, rel=1e-4)
