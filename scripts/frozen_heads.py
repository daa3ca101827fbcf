"""Many heads on one frozen reading of each log. They answer `all_at_once` only, which is far quicker."""

from collections.abc import Sequence
from functools import cache

import torch

from whowhen import Trajectory
from whowhen.data_prep.fitting import Fitter
from whowhen.models.adapter import load_backbone
from whowhen.models.head import WHICH_STEP, Head
from whowhen.models.loading import load_tokenizer
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.recipe import HeadSettings, Recipe
from whowhen.train.head_fit import fit_head, fit_ranker
from whowhen.trajectory import Excerpt


class FrozenHeads:
    def __init__(self, recipe: Recipe, states: StateCache, logs: Sequence[Trajectory]) -> None:
        backbone, fitter = load_backbone(recipe, states), Fitter(load_tokenizer(recipe), recipe.input)
        self.pooled = {
            log: torch.cat([backbone(window) for window in fitter.windows(Excerpt.of(log))]).cpu()
            for log in progress("Reading logs", logs)
        }
        self.ranker = cache(lambda logs, seed: fit_ranker(logs, recipe.head, seed, [WHICH_STEP]))

    def head(self, logs: tuple[Trajectory, ...], settings: HeadSettings, seed: int) -> Head:
        _, chosen = self.ranker(logs, seed)
        return fit_head(logs, [self.pooled[log] for log in logs], chosen, settings, seed)[0]

    def step(self, head: Head, log: Trajectory) -> int:
        text = self.pooled[log] if len(head.mean) else torch.zeros(len(log.steps), 0)
        return int(head(text, head.structure(Excerpt.of(log)))[:, WHICH_STEP].argmax())
