"""Supervised fine-tuning of a generator, with loss on the answers alone."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from torch.nn.functional import cross_entropy
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from whowhen.data_prep.chat import ChatExample
from whowhen.data_prep.fitting import Fitter
from whowhen.progress import progress
from whowhen.recipe import TrainingSettings
from whowhen.train.trainers import run_trainer, trainer_arguments

IGNORED = -100


def tokenized(example: ChatExample, fitter: Fitter) -> dict[str, list[int]]:
    """The prompt's ids are the very ones that the judge feeds the model."""
    prompt = example.prompt(fitter).ids
    answer = [*fitter.encode(example.answer(fitter)), fitter.tokenizer.eos_token_id]
    return {"input_ids": [*prompt, *answer], "labels": [IGNORED] * len(prompt) + answer}


class AnswerTrainer(SFTTrainer):
    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        # On CPU, TRL's own loss projects every prompt position onto the vocabulary too.
        targets = inputs["labels"][:, 1:]
        places = (targets != IGNORED).any(dim=0).nonzero().flatten()
        ids, mask = inputs["input_ids"], inputs.get("attention_mask")
        logits = model(input_ids=ids, attention_mask=mask, use_cache=False, logits_to_keep=places).logits
        total = cross_entropy(logits.flatten(0, 1).float(), targets[:, places].flatten(), reduction="sum")
        loss: Tensor = total / (
            (targets != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch
        )
        return loss


def fine_tune(
    model: PeftModel, fitter: Fitter, examples: Sequence[ChatExample], settings: TrainingSettings, seed: int
) -> list[float]:
    """Train the LoRA weights in place, and return each optimiser step's loss."""
    rows = Dataset.from_list(
        [tokenized(example, fitter) for example in progress("Making examples", examples)]
    )
    with trainer_arguments(settings, next(model.parameters()).device, seed) as arguments:
        # The rows already fit. Left to itself, TRL would cut them and drop those that lose their answer.
        config = SFTConfig(**arguments, max_length=None, dataset_kwargs={"skip_prepare_dataset": True})
        trainer = AnswerTrainer(model, config, train_dataset=rows, processing_class=fitter.tokenizer)
        return [round(entry["loss"], 4) for entry in run_trainer(trainer, "Training LoRA")]
