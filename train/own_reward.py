"""Continue a generator with GRPO, under a reward of your own.

Usage: python train/own_reward.py RECIPE GENERATOR DATA OUT STEPS
"""

import re
import sys

import whowhen


def not_too_late(reply: str, label: whowhen.Label, steps: int) -> float:
    """A person who reads on from an early step still meets the fault. From a late one, they never do."""
    named = re.search(r"^Step: ([0-9]+)", reply, re.MULTILINE)
    return 1 - (label.step - int(named[1])) / steps if named and int(named[1]) <= label.step else 0.0


if __name__ == "__main__":
    recipe, generator, data, out, steps = sys.argv[1:]
    settings = {"grpo.rewards": ["format", "agent", not_too_late], "grpo.max_steps": steps}
    print(whowhen.train(recipe, data=data, out=out, settings=settings, start=generator))
