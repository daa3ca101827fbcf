"""Watch what a rank trains on."""

from whowhen.runtime import ranks
from whowhen.training.losses import LogExample
from whowhen.training.supervised import PassTrainer


def note_examples(folder):
    """From now on, each example that counts is a line of this rank's file in `folder`."""
    step = PassTrainer.training_step

    def training_step(self, model, inputs, *arguments):
        with (folder / f"seen-{ranks.index()}").open("a") as seen:
            for example in inputs["pass"].examples if inputs["pass"].weight else ():
                tokens = example.windows if isinstance(example, LogExample) else example
                print(self.state.global_step, tokens, file=seen)
        return step(self, model, inputs, *arguments)

    PassTrainer.training_step = training_step
