"""What our two changes to TRL's `SFTTrainer` save on a CPU, with random weights and tokens in fp32.

`loss`: a model of SmolLM2-135M's shape. Only the answers' positions get vocabulary logits.
`packing`: examples share one pass. The vocabulary is tiny, so that the loss plays no part.
Usage: python scripts/benchmark_sft.py
"""

import contextlib
import json
import sys
import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from whowhen.models.backbone.lora import with_lora
from whowhen.models.budget import Cutter
from whowhen.models.generator import Generator
from whowhen.recipe.settings import Recipe, check_recipe
from whowhen.runtime import processor
from whowhen.training.generator import fine_tune
from whowhen.training.job import Training
from whowhen.training.losses import AnswerExample
from whowhen.training.record import manifest_for

WIDTHS = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
TOKENS, ANSWER_TOKENS = 512, 48  # of an example
CASES: dict[str, dict[str, Any]] = {
    "loss": {"layers": 30, "vocabulary": 49152, "count": 2, "packed": False},
    "packing": {"layers": 2, "vocabulary": 256, "count": 16, "packed": True},
}
TOKENIZER = PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(models.WordLevel({"end": 0}, "end")), eos_token="end", pad_token="end"
)


def ours(model: PeftModel, examples: Sequence[AnswerExample], recipe: Recipe, out: Path) -> float:
    manifest = manifest_for(recipe, [], 0, "random", {}, {})
    generator = Generator(manifest, recipe, model, Cutter(TOKENIZER, recipe.input))
    fine_tune(generator, examples, [], Training(recipe, 0, out))
    return manifest.losses[0]


def stock(model: PeftModel, examples: Sequence[AnswerExample], recipe: Recipe, out: Path) -> float:
    rows = [
        {"input_ids": [*own.prompt, *own.answer], "labels": [*[-100] * len(own.prompt), *own.answer]}
        for own in examples
    ]
    config = SFTConfig(
        str(out),
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        max_steps=1,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.training.gradient_accumulation_steps,
        packing=bool(recipe.training.batch_tokens),
        max_length=recipe.training.batch_tokens or None,
    )
    trainer = SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=TOKENIZER)
    return float(trainer.train().training_loss)


def measure(layers: int, vocabulary: int, count: int, packed: bool) -> dict[str, Any]:
    """Train one optimiser step each way, from the same weights on the same examples."""
    torch.manual_seed(0)
    rows = torch.randint(1, vocabulary, (count, TOKENS)).tolist()
    examples = [AnswerExample(ids[:-ANSWER_TOKENS], ids[-ANSWER_TOKENS:]) for ids in rows]
    passes = {"gradient_accumulation_steps": 1 if packed else count, "batch_tokens": packed * count * TOKENS}
    shape: dict[str, Any] = WIDTHS | {"num_hidden_layers": layers, "vocab_size": vocabulary}
    config = LlamaConfig(**shape, max_position_embeddings=count * TOKENS, tie_word_embeddings=True)
    result: dict[str, Any] = {}
    with TemporaryDirectory() as scratch:
        config.save_pretrained(scratch)
        settings = {"kind": "generator", "model": scratch, "lora": {"last_layers": "all"}, "training": passes}
        recipe = check_recipe(settings | {"hardware": {"device": "cpu", "dtype": "float32"}}, __file__)
        model = with_lora(AutoModelForCausalLM.from_config(config), recipe)
        for train in (ours, stock):
            own, started = deepcopy(model), time.process_time()
            loss = train(own, examples, recipe, Path(scratch, train.__name__))
            seconds = time.process_time() - started
            result[train.__name__] = {"cpu_seconds": round(seconds, 2), "loss": round(loss, 4)}
    if abs(result["ours"]["loss"] - result["stock"]["loss"]) > 1e-3:
        sys.exit(f"The two trainers' losses differ, so their times can't be compared: {result}")
    return result | {"speed_up": round(result["stock"]["cpu_seconds"] / result["ours"]["cpu_seconds"], 2)}


def main() -> None:
    with contextlib.redirect_stdout(sys.stderr):
        measure(layers=1, vocabulary=256, count=2, packed=True)  # the first training pays for late imports
        cases = {name: case | measure(**case) for name, case in CASES.items()}
    machine = {"processor": processor.name(), "threads": torch.get_num_threads()}
    print(json.dumps(machine | {"tokens": TOKENS, "answer_tokens": ANSWER_TOKENS} | cases, indent=2))


if __name__ == "__main__":
    main()
