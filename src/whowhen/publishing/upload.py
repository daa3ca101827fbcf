"""Upload staged files to the Hub in one commit, so that a repository has all of them or none."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import disable_progress_bars

from whowhen.errors import InputError
from whowhen.models.backbone.hub import hub_gist
from whowhen.runtime.transfers import transfer_errors

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that can write to it."


def require_token(repo: str) -> None:
    if not get_token():
        raise InputError(f"{repo}: no Hugging Face token. {_LOG_IN}")


def _commit(folder: Path, repo: str, private: bool) -> str:
    api = HfApi(library_name="whowhen")
    # An earlier try may have got as far as making it.
    url = api.create_repo(repo, private=private or None, exist_ok=True)
    found = api.model_info(repo)
    if held := sorted({file.rfilename for file in found.siblings or ()} - {".gitattributes"}):
        raise InputError(
            f"{repo}: already holds {held[0]}, and nothing is overwritten. Pass a new --repo, or stage "
            "with --dry-run --out DIR and replace its files with `hf upload`."
        )
    if private and not found.private:
        raise InputError(f"{repo}: already exists, and is public. Make it private, or pass a new --repo.")
    files = [CommitOperationAdd(path.name, path) for path in sorted(folder.iterdir())]
    api.create_commit(repo, files, commit_message="Upload a whowhen adapter", parent_commit=found.sha)
    return str(url)


def upload(folder: Path, repo: str, private: bool) -> str:
    """Upload the folder, and return the repository's address."""
    try:
        with disable_progress_bars():
            return _commit(folder, repo, private)
    except InputError:
        raise
    except transfer_errors() as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403):
            raise InputError(f"{repo}: the Hub refused the token ({hub_gist(error)}). {_LOG_IN}") from None
        raise InputError(
            f"{repo}: the upload failed ({hub_gist(error)}). Check the network, --repo and --license, "
            "and publish again."
        ) from None
