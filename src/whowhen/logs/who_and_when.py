"""What is particular to Who&When (Zhang et al., ICML 2025): its subsets and its Hub copy's errata."""

from collections.abc import Collection
from pathlib import Path

SUBSETS = ("Algorithm-Generated", "Hand-Crafted")

# The Hub copy has three labels past the end of their log, which the authors' repository corrects.
# (question_ID, steps in the log, the Hub's step): the repository's step
ERRATA = {
    ("56137764-b4e0-45b8-9c52-1866420c3df5", 5, 8): 4,
    ("72c06643-a2fa-4186-aa5c-9ec33ae9b445", 28, 51): 24,
    ("a0c07678-e491-4bbc-8f0b-07405144218f", 19, 24): 15,
}

# These labels blame an agent who is not the speaker at their step. Published results are measured on them as
# they are. (question_ID, steps in the log, the labelled step)
BLAMING_ANOTHER = {
    ("dc22a632-937f-4e6a-b72f-ba0ff3f5ff97", 10, 2),
    ("851e570a-e3de-4d84-bcfa-cc85578baa59", 10, 6),
    ("1dcc160f-c187-48c2-b68e-319bd4354f3d", 10, 1),
    ("5f982798-16b9-4051-ab57-cfc7ebdb2a91", 67, 3),
    ("b816bfce-3d80-4913-a07d-69b752ce6377", 24, 4),
    ("14569e28-c88c-43e4-8c32-097d35b9a67d", 16, 12),
}

_COLUMNS = {"question", "question_ID", "history", "mistake_agent", "mistake_step", "mistake_reason"}
_HUB_COLUMNS = {
    SUBSETS[0]: _COLUMNS | {"ground_truth", "is_correct"},
    SUBSETS[1]: _COLUMNS | {"groundtruth", "is_corrected", "mistake_type"},
}


def subset_of(path: Path, columns: Collection[str] = ()) -> str | None:
    """The subset that a file's name or folder gives. A renamed Hub table is known by its columns."""
    path = path.absolute()
    for name in (path.stem, path.parent.resolve().name, path.parent.resolve().parent.name):
        for subset in SUBSETS:
            if name.casefold() == subset.casefold():
                return subset
    return next((subset for subset, known in _HUB_COLUMNS.items() if set(columns) == known), None)
