"""The command, with each rank's training examples written to the folder that SPY names."""

import json
import os
from pathlib import Path

from whowhen import ranks
from whowhen.cli.app import main
from whowhen.train.supervised import PassTrainer

if __name__ == "__main__":
    step, seen = PassTrainer.training_step, []

    def training_step(self, model, inputs, *arguments):
        if inputs["pass"].weight:
            seen.extend(f"{self.state.global_step} {example}" for example in inputs["pass"].examples)
        return step(self, model, inputs, *arguments)

    PassTrainer.training_step = training_step
    try:
        main()
    finally:
        (Path(os.environ["SPY"]) / f"seen-{ranks.index()}.json").write_text(json.dumps(seen))
