"""The one path from a recipe to a saved adapter, whatever its kind. It resumes wherever it was stopped.

torch is imported only for a recipe that has a language model.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.models.manifest import MANIFEST_FILE, Manifest, write_manifest
from whowhen.runtime import ranks
from whowhen.runtime.files import filling, make_folder
from whowhen.runtime.jobs import UNFINISHED, remove_unfinished
from whowhen.training.examples import TrainingData
from whowhen.training.head_alone import train_head_alone
from whowhen.training.job import Training

if TYPE_CHECKING:
    from peft import PeftModel

SFT_FOLDER = "sft"  # in an adapter that had GRPO too, the adapter as it was before that


def _save(folder: Path, manifest: Manifest, lora: "PeftModel") -> None:
    """Files reach `folder` only when verified. The manifest, which makes it an adapter, comes last."""
    from whowhen.models.lora_files import write_folder
    from whowhen.training.curves import plot_curves

    scratch = folder / UNFINISHED / "saving"
    with filling(scratch):
        write_folder(scratch, manifest, lora)
        plot_curves(manifest, scratch)
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == MANIFEST_FILE):
            if not path.name.startswith("."):  # a killed save's scratch file
                path.replace(folder / path.name)


def _stage(folder: Path, train: Callable[[], tuple[Manifest, "PeftModel"]]) -> None:
    from whowhen.training.trainers import free_memory

    def train_and_save() -> None:
        manifest, lora = train()
        ranks.on_first(lambda: _save(folder, manifest, lora))

    if not ranks.on_first((folder / MANIFEST_FILE).exists):
        train_and_save()
        free_memory()


def _train(training: Training, data: TrainingData) -> None:
    folder, recipe = training.folder, training.recipe
    if not recipe.has_base:
        make_folder(folder)
        ranks.on_first(lambda: write_manifest(folder, train_head_alone(training, data)))
        return
    if recipe.kind == "classifier":
        from whowhen.training.classifier import train_classifier

        _stage(folder, lambda: train_classifier(training, data))
        return
    from whowhen.training.generator import reinforce_generator, train_generator

    if not recipe.grpo.max_steps:
        _stage(folder, lambda: train_generator(training, data))
    elif training.start:
        _stage(folder, lambda: reinforce_generator(training, data, None))
    else:
        supervised = folder / SFT_FOLDER
        _stage(supervised, lambda: train_generator(training, data))
        remove_unfinished(supervised)
        _stage(folder, lambda: reinforce_generator(training, data, supervised))


def train_adapter(training: Training, data: TrainingData) -> None:
    """Train into the training's folder, unless that holds the finished adapter."""
    if not ranks.on_first((training.folder / MANIFEST_FILE).exists):
        _train(training, data)
    remove_unfinished(training.folder)
