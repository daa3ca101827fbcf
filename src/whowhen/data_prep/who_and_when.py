"""What is particular to Who&When (Zhang et al., ICML 2025): its subsets and its Hub copy."""

from collections.abc import Collection
from pathlib import Path

from whowhen.errors import InputError, gist

SUBSETS = ("Algorithm-Generated", "Hand-Crafted")
HUB_REPO = "Kevin355/Who_and_When"
HUB_REVISION = "59b9fcba1aaed7bbf206b5f4d3c68b8face2f49c"

# The Hub copy has three labels past the end of their log, which the authors' repository corrects.
# (question_ID, steps in the log, the Hub's step): the repository's step
ERRATA = {
    ("56137764-b4e0-45b8-9c52-1866420c3df5", 5, 8): 4,
    ("72c06643-a2fa-4186-aa5c-9ec33ae9b445", 28, 51): 24,
    ("a0c07678-e491-4bbc-8f0b-07405144218f", 19, 24): 15,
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


def download() -> list[Path]:
    from huggingface_hub import hf_hub_download

    try:
        return [
            Path(hf_hub_download(HUB_REPO, f"{subset}.parquet", repo_type="dataset", revision=HUB_REVISION))
            for subset in SUBSETS
        ]
    except Exception as error:  # The client's and its HTTP library's errors share no narrower class.
        raise InputError(
            f"who-and-when: can't download {HUB_REPO} from the Hugging Face Hub ({gist(error)}). Check the "
            "network, or clone github.com/ag2ai/Agents_Failure_Attribution and pass its Who&When folder."
        ) from None
