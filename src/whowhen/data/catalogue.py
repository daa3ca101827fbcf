"""The facts of every data set that DATA can name."""

import re
from collections.abc import Iterable

from whowhen.data.published import DATA_SETS
from whowhen.data.published.data_set import Facts
from whowhen.data.sources import HUB_REPO, HUB_REVISION
from whowhen.logs.who_and_when import SUBSETS
from whowhen.records import digest

_WHO_AND_WHEN = Facts(
    name="who-and-when",
    title="Who&When",
    source=f"https://huggingface.co/datasets/{HUB_REPO}",
    revision=HUB_REVISION,
    licence="MIT",
    runs=184,
    labelled=184,
    labels="the decisive step and a reason, by its authors' annotators",
)
_SAMPLE = Facts(
    name="sample",
    title="whowhen's synthetic sample",
    source="bundled",
    licence="MIT",
    runs=72,
    labelled=72,
    labels="synthetic: an injected fault, verified by a replay",
)

FACTS = {facts.name: facts for facts in (_WHO_AND_WHEN, *(own.facts for own in DATA_SETS.values()), _SAMPLE)}
_AEGIS_SYSTEMS = ("agentverse", "dylan", "macnet", "magentic", "smolagents")
# The data set of each subset that is not named after its own.
_PARTS = {
    **dict.fromkeys(SUBSETS, "who-and-when"),
    **{f"aegis-{system}": "aegis" for system in _AEGIS_SYSTEMS},
    "big-bench-mistake/dyck": "big-bench-mistake",
}
_HIDDEN = re.compile(r"own-[0-9a-f]{16}")


def data_set_of(subset: str | None) -> str | None:
    """Return the name of the data set that gives its logs this subset."""
    return subset if subset in FACTS else _PARTS.get(subset or "")


def public_subset(subset: str) -> str:
    """Return a subset's name as others may see it. A user's own, which may be a file's, becomes a hash."""
    if not subset or data_set_of(subset) or _HIDDEN.fullmatch(subset):
        return subset
    return f"own-{digest(subset)}"


def data_sets_of(subsets: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, map(data_set_of, subsets))))
