"""Supervised fine-tuning of a generator, with loss on the answers alone."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from whowhen.models.generator import Generator
from whowhen.models.packing import packed_attention
from whowhen.train.losses import AnswerExample, answer_loss
from whowhen.train.supervised import PassTrainer, train_supervised
from whowhen.train.trainers import Training


class AnswerTrainer(PassTrainer, SFTTrainer):
    pass


def fine_tune(
    generator: Generator,
    examples: Sequence[AnswerExample],
    validation: Sequence[AnswerExample],
    training: Training,
) -> None:
    model = generator.model
    trainer = partial(AnswerTrainer, processing_class=generator.fitter.tokenizer)
    # The rows already fit. Left to itself, TRL would cut them and drop those that lose their answer.
    config = partial(SFTConfig, max_length=None, dataset_kwargs={"skip_prepare_dataset": True})
    with packed_attention(model.config) if training.recipe.training.batch_tokens else nullcontext():
        train_supervised(
            model, answer_loss, examples, validation, training, generator.manifest, trainer, config
        )
