"""Names on the Hugging Face Hub, and downloads from it with failures turned into messages."""

import re
from collections.abc import Sequence
from pathlib import Path

from whowhen.errors import InputError, gist
from whowhen.runtime.transfers import transfer_errors
from whowhen.runtime.write_faults import writing


def hub_name(text: str) -> tuple[str, str | None] | None:
    """The repository and the revision in `owner/name[@revision]`, or None for any other text."""
    named = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", text, re.ASCII)
    if not named:
        return None
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(named[1])
    except HFValidationError:
        return None
    return named[1], named[2]


def hub_gist(error: BaseException) -> str:
    """Summarise an error from the Hub, with the token hidden if the error quotes it."""
    from huggingface_hub import get_token

    text = getattr(error, "server_message", None) or str(error) or type(error).__name__
    if token := get_token():
        text = text.replace(token, "***")
    return gist(Exception(" ".join(text.split())))


def download(repo: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The cached folder with the files that match. Without the Hub, it is the one from last time."""
    from huggingface_hub import constants, errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with writing(constants.HF_HUB_CACHE), disable_progress_bars():
            return Path(snapshot_download(repo, revision=revision, allow_patterns=list(patterns)))
    except InputError:
        raise
    except errors.GatedRepoError:
        problem = "is gated. Ask for access on its page on the Hub, then run `hf auth login`."
    except errors.RepositoryNotFoundError:
        problem = (
            "no such model, either as a folder or on the Hugging Face Hub. Check the name; "
            "a private model needs `hf auth login`."
        )
    except errors.RevisionNotFoundError:
        problem = f"has no revision {revision or 'main'}. Name a branch, a tag or a commit after the @."
    except transfer_errors() as error:
        problem = (
            "no such folder, no copy in the cache, and the Hugging Face Hub didn't send it "
            f"({hub_gist(error.__cause__ or error)}). Check the name, the network and `hf auth whoami`."
        )
    raise InputError(f"{repo}: {problem}")
