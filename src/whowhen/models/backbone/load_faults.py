"""Tell a bad or unreachable model from a bug. No torch is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb

from huggingface_hub import constants
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError

from whowhen.errors import InputError, gist
from whowhen.runtime.files import read_json
from whowhen.runtime.transfers import transfer_errors
from whowhen.runtime.write_faults import writing

_BAD_FILES = (
    SafetensorError,
    StrictDataclassError,  # a config's value has the wrong type
    KeyError,  # a file lacks a key, or names an activation or the like that this transformers lacks
    ImportError,  # the model needs a package that isn't installed
)
_SETTINGS = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


def _problem(name: str, error: Exception) -> str | None:
    if isinstance(error, RuntimeError):
        # These two raise it for unfit weights and broken downloads. torch raises it for anything.
        *_, (frame, _) = walk_tb(error.__traceback__)
        meant = frame.f_globals["__name__"].startswith(("transformers.", "huggingface_hub."))
        return gist(error) if meant else None
    # The tokenizers library raises the base class itself.
    if isinstance(error, (*transfer_errors(), *_BAD_FILES)) or type(error) is Exception:
        return gist(error)
    # transformers takes these for objects unseen, and then fails as a bug would.
    for path in (Path(name) / file for file in _SETTINGS):
        if path.is_file() and not isinstance(read_json(path), dict):
            return f"{path.name} is not a JSON object"
    return None


@contextmanager
def reading_model(name: str, part: str, cure: str) -> Iterator[None]:
    """Turn a bad model's errors into a message. Wrap only a library's call, or our bugs would be hidden."""
    try:
        with writing(name if Path(name).is_dir() else constants.HF_HUB_CACHE):
            yield
    except InputError:
        raise
    except Exception as error:
        if problem := _problem(name, error):
            raise InputError(f"{name}: can't load {part} ({problem}). {cure}") from None
        error.add_note(f"It happened while loading {name}.")
        raise
