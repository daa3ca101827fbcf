"""Upgrade an adapter's manifest and head tensors to the present format. Its scores stay as they were."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhen.recipe.settings import QUESTIONS
from whowhen.records import digest
from whowhen.stored.recipes import FORMAT_VERSION, upgraded_recipe

Record = dict[str, Any]
Tensors = dict[str, NDArray[np.float32]]

# What a field means when a stored manifest lacks it. Never change a value here.
MANIFEST_DEFAULTS: Record = {
    "base_revision": None,
    "base_quantization": "none",
    "validation_losses": {},
    "kept_step": None,
    "validation_logs": 0,
    "examples": {},
    "label_counts": {},
    "untaught": [],
    "rewards": [],
    "validation_rewards": {},
    "grpo_weight_change": None,
    "synthetic_logs": 0,
    "unverified_logs": 0,
    "earlier": [],
    "model_labelled_logs": 0,
    "model_diagnosed_logs": 0,
    "data_sets": None,
    "own_logs": None,
    "first_head": None,
}
_RETIRED_SIGNAL = "departs_in_value"  # it was 0 for a log that was read alone


def _hashed(speakers: list[str]) -> list[str]:
    return [digest(name) for name in speakers]


def _signals(weights: dict[str, float]) -> dict[str, float]:
    return {name: weight for name, weight in weights.items() if name != _RETIRED_SIGNAL}


def _ranker(record: Record, tensors: Tensors) -> Record:
    calibration = {
        key: float(tensors[f"ranker.{key}"]) for key in ("temperature", "suspect_floor", "threshold")
    }
    weights = {
        question: {"structure": tensors["ranker.structure_weight"][:, output], "calibration": calibration}
        for output, question in enumerate(QUESTIONS)
    }
    return {"terms": [{"speakers": _hashed(record["speakers"]), "weights": weights}]}


def _head(record: Record, tensors: Tensors, name: str) -> Record:
    """Version 2 read the text only for `which_step`, so its other questions have only the first term."""
    evidence, scale = record["evidence"], tensors[f"{name}.scale"]
    signals = {
        "which_step": {"signals": _signals(evidence["weights"]), "calibration": evidence["calibration"]},
        "which_half": {"signals": _signals(evidence["weights"])},
        "is_error": {
            "signals": _signals(evidence["walk_weights"]),
            "bias": evidence["walk_bias"],
            "calibration": {"threshold": evidence["walk_threshold"]},
        },
    }
    text = {
        "text": tensors[f"{name}.text_weight"] / scale,
        "calibration": record["signal_head"]["calibration"],
    }
    terms: list[Record] = [{"weights": signals}, {"weights": {"which_step": text}}]
    for number, expert in enumerate(record["signal_head"]["experts"]):
        of_signals, of_structure = np.split(
            tensors[f"{name}.experts.{number}.features"], [len(evidence["weights"])]
        )
        weights = {
            "signals": _signals(dict(zip(evidence["weights"], of_signals.tolist(), strict=True))),
            "structure": of_structure,
            "text": tensors[f"{name}.experts.{number}.text"] / scale,
            "calibration": expert["calibration"],
        }
        terms.append(
            {
                "system": evidence["profiles"].index(expert["profile"]),
                "speakers": _hashed(expert["speakers"]),
                "weights": {"which_step": weights},
            }
        )
    return {"terms": terms, "systems": [{"profile": profile} for profile in evidence["profiles"]]}


def _to_version_3(record: Record, tensors: Tensors) -> Record:
    heads, first_head = {"ranker": _ranker(record, tensors)}, None
    names = {"model": "head"}
    if "frozen.scale" in tensors:
        names["frozen"] = "frozen"
    if record.get("signal_head"):
        heads |= {new: _head(record, tensors, old) for new, old in names.items()}
    elif record["recipe"]["kind"] == "classifier":
        kept = {
            new: {key.partition(".")[2]: own for key, own in tensors.items() if key.startswith(f"{old}.")}
            for new, old in names.items()
        }
        first_head = {"speakers": _hashed(record["speakers"]), "tensors": kept}
    return record | {"heads": heads, "first_head": first_head}


def upgraded_manifest(record: Record, tensors: Tensors, source: Path) -> Record:
    """`record` is the manifest as it was stored, and `tensors` are those of the heads' file."""
    version = record["format_version"]
    recipe = upgraded_recipe(record.get("recipe"), version, source)
    record = MANIFEST_DEFAULTS | record | {"format_version": FORMAT_VERSION, "recipe": recipe}
    return _to_version_3(record, tensors) if version < 3 else record
