"""Screen ideas for the classifier's head on frozen states, without looking at any held-out fold's score.

The list and the rule were fixed before it ran. In each training set of seed 0, four inner folds choose the
penalties and give each log's negative log-likelihood. An idea is kept if it lowers the mean by at least 0.01
and one paired standard error, added to the ideas already kept.
"""

import argparse
import json
import logging
import re
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.special import log_softmax

import whowhen
from whowhen import Step
from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.overlap import overlap
from whowhen.data_prep.records import digest
from whowhen.data_prep.splits import assign_folds
from whowhen.data_prep.structure import common_speakers, structure
from whowhen.files import read_documents
from whowhen.models.adapter import load_backbone
from whowhen.models.loading import load_tokenizer
from whowhen.models.state_cache import StateCache
from whowhen.recipe_files import load_recipe
from whowhen.train.head_fit import Problem
from whowhen.trajectory import Excerpt, same_agent

IDEAS = [
    *("soft_labels", "agent_loss", "state_similarity", "word_overlap", "neighbour_states", "long_text"),
    *("speaker_centring", "unit_length", "averaging", "hazard", "reasons", "gru"),
    *("injected", "aegis", "stripping", "renaming"),
]
PENALTIES = list(product((10000, 3000, 1000, 300), (10, 3)))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", required=True)
parser.add_argument("--aegis", type=Path)
parser.add_argument("--cache", type=Path, required=True)
parser.add_argument("--kept", nargs="*", default=[], choices=IDEAS)
parser.add_argument("--ideas", nargs="*", default=IDEAS, choices=IDEAS)
arguments = parser.parse_args()
logging.disable(logging.WARNING)
recipe = load_recipe("classifier-cpu")
backbone = load_backbone(recipe, StateCache(arguments.cache))
fitter = Fitter(load_tokenizer(recipe), recipe.input)
logs = sorted(whowhen.read_logs(arguments.data), key=lambda log: log.id)


@cache
@torch.no_grad()
def read(log):
    return torch.cat([backbone(window) for window in fitter.windows(Excerpt.of(log))]).numpy()


@cache
def stripped(log):
    """Runs of six words that an earlier step had give way to a mark."""
    seen, steps = set(), []
    for step in log.steps:
        words = re.findall(r"\S+\s*", step.content)
        grams = [tuple(map(str.strip, words[i : i + 6])) for i in range(len(words) - 5)]
        old = {i + j for i, gram in enumerate(grams) if gram in seen for j in range(6)}
        text = "".join(w if i not in old else "~ " * (i - 1 not in old) for i, w in enumerate(words))
        seen.update(grams)
        steps.append(replace(step, content=text))
    return replace(log, steps=tuple(steps))


@cache
def renamed(log):
    """Names that few tasks have give way to the order of speaking."""
    known = common_speakers([other for other in logs if other.task_id != log.task_id])
    agents = list(dict.fromkeys(step.agent for step in log.steps))
    names = {name: name if name.casefold() in known else f"Agent {n}" for n, name in enumerate(agents)}
    return replace(log, steps=tuple(replace(step, agent=names[step.agent]) for step in log.steps))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def similarity(rows):
    cosines, count = unit(rows) @ unit(rows).T, len(rows)
    earlier = np.tri(count, k=-1, dtype=bool)
    before = np.diag(cosines, -1)
    return 2 * np.column_stack(
        [
            *(np.append(0, before), np.append(before, 0)),
            *(np.where(mask, cosines, 0).max(axis=1) for mask in (earlier, earlier.T)),
            *(cosines[:, -1] * (np.arange(count) < count - 1), cosines.mean(axis=1)),
        ]
    )


class Targets(Problem):
    """The softmax loss with soft labels, and with a loss on a set of steps such as the agent's."""

    def aim(self, soft, members, share):
        self.soft, self.members, self.share = np.concatenate(soft), np.concatenate(members), share
        return self

    def loss(self, weights):
        logits = (self.rows @ weights.astype(np.float32)).astype(np.float64)
        logp = logits - np.repeat(np.logaddexp.reduceat(logits, self.starts), self.sizes)
        p = np.exp(logp)
        mass = np.add.reduceat(p * self.members, self.starts) + 1e-12
        slope = (1 - self.share) * (p - self.soft)
        slope += self.share * (p - p * self.members / np.repeat(mass, self.sizes))
        total = -(1 - self.share) * self.soft @ logp - self.share * np.log(mass).sum()
        return float(total), (slope.astype(np.float32) @ self.rows).astype(np.float64)


def problem(features, own, ideas):
    soft, members = [], []
    for log in own:
        distance = abs(np.arange(len(log.steps)) - log.label.step)
        near = (distance > 0) & (distance <= 2)
        spread = 0.2 * ("soft_labels" in ideas) * near / max(1, near.sum())
        soft.append(spread + (distance == 0) * (1 - spread.sum()))
        members.append((distance == 0) | [same_agent(step.agent, log.label.agent) for step in log.steps])
    plain = Targets([features[log.id] for log in own], [log.label.step for log in own], False)
    return plain.aim(soft, members, 0.33 * ("agent_loss" in ideas))


@cache
def spoiled(log):
    """Two faults among the first window's sound steps: their states less the sound ones'."""
    first = len(fitter.windows(Excerpt.of(log))[0].spans)
    sound = replace(log, steps=log.steps[: min(log.label.step, first)], label=None, succeeded=True)
    faults = whowhen.inject([sound]) if sound.steps else []
    cut = (replace(fault, steps=fault.steps[: fault.label.step + 1]) for fault in faults)
    return [np.stack([read(fault)[-1], read(log)[fault.label.step]]) for fault in cut]


@cache
def aegis():
    """A fifth of its runs, by hash."""
    agents = [row["mistake_agent"] for _, row in read_documents(arguments.aegis, "aegis")]
    runs = sorted(zip(whowhen.read_logs(arguments.aegis), agents, strict=True), key=lambda r: digest(r[0].id))
    pairs = [(log, np.array([same_agent(s.agent, agent) for s in log.steps])) for log, agent in runs[::5]]
    return [(read(log), members) for log, members in pairs if 0 < members.mean() < 1]


def pretrained(ideas, training, standard):
    """Directions learnt from other supervision. Each becomes a feature with a light penalty."""
    directions, penalty = [], np.full(backbone.width, 1000.0)
    if "injected" in ideas:
        pairs = [standard(pair) for log in training for pair in spoiled(log)]
        directions.append(Problem(pairs, [0] * len(pairs), False).solve(penalty))
    if "aegis" in ideas:
        rows, members = zip(*aegis(), strict=True)
        bags = Targets(list(map(standard, rows)), [0] * len(rows), False).aim(members, members, 1)
        directions.append(bags.solve(penalty))
    if "reasons" in ideas:
        steps = standard(np.stack([read(log)[log.label.step] for log in training]))
        told = (replace(log, task="", steps=(Step("Reason", log.label.reason or ""),)) for log in training)
        reasons = standard(np.concatenate([read(log) for log in told]))
        shared = np.linalg.svd(reasons - reasons.mean(0), full_matrices=False)[0][:, :4]
        learnt = steps.T @ np.linalg.solve(steps @ steps.T + 3000 * np.eye(len(steps)), shared)
        directions += list(10 * learnt.T)
    return np.array(directions, np.float32).reshape(-1, backbone.width).T


def features_of(ideas, training):
    def states(log):
        log = stripped(log) if "stripping" in ideas else log
        return read(renamed(log) if "renaming" in ideas else log)

    every = np.concatenate([states(log) for log in training])
    mean, scale, speakers = every.mean(0), every.std(0), common_speakers(training)
    directions, features = pretrained(ideas, training, lambda rows: (rows - mean) / scale), {}
    for log in logs:
        rows = (states(log) - mean) / scale
        light = [structure(Excerpt.of(log), speakers), rows @ directions]
        light += [similarity(rows)] if "state_similarity" in ideas else []
        light += [overlap(Excerpt.of(log))] if "word_overlap" in ideas else []
        rows = unit(rows) * backbone.width**0.5 if "unit_length" in ideas else rows
        if "speaker_centring" in ideas:
            same = np.array([[a.speaker == b.speaker for a in log.steps] for b in log.steps], np.float32)
            rows = rows - same @ rows / (same.sum(1, keepdims=True) + 1)
        text, gap = [rows], np.zeros_like(rows[:1])
        if "neighbour_states" in ideas:
            text += [np.vstack([gap, rows[:-1]]) / 2, np.vstack([rows[1:], gap]) / 2]
        if "long_text" in ideas:
            long = np.clip(np.log2(len(rows) / 8) / 2, 0, 1)
            text += [rows * (2 * long - 1)]
        features[log.id] = np.hstack(text + light).astype(np.float32)
    return features, len(text) * backbone.width


def with_gru(features, width, weights, training, held):
    """A bidirectional GRU on 32 principal components corrects the linear head's logits."""
    torch.manual_seed(0)
    every = torch.from_numpy(np.concatenate([features[log.id][:, :width] for log in training]))
    _, values, axes = torch.pca_lowrank(every, 32)
    gru, out = torch.nn.GRU(32, 8, bidirectional=True), torch.nn.Linear(16, 1)
    torch.nn.init.zeros_(out.weight)

    def logits(log):
        rows = torch.from_numpy(features[log.id])
        small = rows[:, :width] @ axes / values * len(every) ** 0.5
        return rows @ torch.from_numpy(weights).float() + out(gru(small)[0])[:, 0]

    optimiser = torch.optim.AdamW([*gru.parameters(), *out.parameters()], 3e-3)
    for index in torch.cat([torch.randperm(len(training)) for _ in range(2)]):
        optimiser.zero_grad()
        (-logits(training[index]).log_softmax(0)[training[index].label.step]).backward()
        optimiser.step()
    return [logits(log).detach().numpy() for log in held]


def inner(ideas, training, held):
    """[penalties, held logs]"""
    features, width = features_of(ideas, training)
    size, fitted = features[held[0].id].shape[1], problem(features, training, ideas)
    weights = walk = None
    logps = []
    for pair in PENALTIES:
        penalty = np.repeat(np.array(pair, float), [width, size - width])
        weights = fitted.solve(penalty, weights)
        logits = [features[log.id] @ weights for log in held]
        if "gru" in ideas and pair[1] == 10 and pair[0] in (3000, 1000):
            logits = with_gru(features, width, weights, training, held)
        if "hazard" in ideas:
            steps = [log.label.step for log in training]
            walk = Problem([features[log.id] for log in training], steps, True).solve(penalty, walk)
            odds = [features[log.id] @ walk for log in held]
            logits = [(a + b - np.logaddexp(0, b).cumsum()) / 2 for a, b in zip(logits, odds, strict=True)]
        logps.append([log_softmax(row)[log.label.step] for row, log in zip(logits, held, strict=True)])
    logps = np.array(logps)
    if "averaging" in ideas:  # A convex fit has no seed, so it averages heads of different penalties.
        logps = np.logaddexp.reduce(logps, axis=0, keepdims=True) - np.log(len(logps))
    return -logps


def losses(ideas):
    """Each log's, as the mean over the four training sets that hold it."""
    path = arguments.cache / f"screen-{'+'.join(sorted(ideas))}.json"
    if not path.exists():
        outer, total = assign_folds(logs, 5, 0), dict.fromkeys((log.id for log in logs), 0.0)
        for fold in range(5):
            own = [log for log in logs if outer[log.task_id] != fold]
            folds = assign_folds(own, 4, 0)
            parts = [[log for log in own if folds[log.task_id] == part] for part in range(4)]
            table = np.hstack([inner(ideas, [log for log in own if log not in held], held) for held in parts])
            for log, loss in zip(sum(parts, []), table[table.sum(1).argmin()], strict=True):  # noqa: RUF017
                total[log.id] += loss / 4
        path.write_text(json.dumps(list(total.values())))
    return np.array(json.loads(path.read_text()))


base, subsets = losses(arguments.kept), np.array([log.subset for log in logs])
print("kept", arguments.kept, [round(base[subsets == name].mean(), 3) for name in np.unique(subsets)])
for idea in arguments.ideas:
    change = losses([*arguments.kept, idea]) - base
    error, parts = change.std() / len(logs) ** 0.5, (change[subsets == s].mean() for s in np.unique(subsets))
    keep = " keep" * int(change.mean() < -max(0.01, error))
    print(
        f"{idea:18}{change.mean():+.3f} ±{error:.3f}", *(f"{part:+.3f}" for part in parts), keep, flush=True
    )
