"""What Llama's licence asks of a shared fine-tune. The words differ by version, so they are read from it."""

import re
from dataclasses import dataclass
from pathlib import Path

from whowhen.errors import InputError
from whowhen.models.backbone.hub import download
from whowhen.runtime.files import read_text

LICENCE_FILE, NOTICE_FILE = "LICENSE", "Notice"

# Its fine-tunes must be named so too. SmolLM2 and TinyLlama only share its architecture.
_LLAMA = re.compile(r"llama-?[234]\b", re.IGNORECASE)
_NOTICE = re.compile(r'"Notice" text file [^"]*"([^"]*Llama[^"]*)"')
_CREDIT = re.compile(r'prominently display "(Built with [\w .]+)"')
_NAME_START = re.compile(r'include "([\w .]+)" at the beginning of any such AI model name')


@dataclass(frozen=True)
class LlamaTerms:
    licence: Path
    notice: str
    credit: str | None  # Llama 2's asks for neither of these
    name_start: str | None


def _terms_in(folder: Path) -> LlamaTerms | None:
    for path in sorted(filter(Path.is_file, folder.glob(f"{LICENCE_FILE}*"))):
        text = " ".join(re.sub("[“”]", '"', read_text(path)).split())
        notice, credit, name_start = (
            found[1] if (found := pattern.search(text)) else None
            for pattern in (_NOTICE, _CREDIT, _NAME_START)
        )
        if notice:
            return LlamaTerms(path, notice, credit, name_start)
    return None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def llama_terms(
    repo: str, base: str, revision: str | None, adapter: Path, local_base: Path
) -> LlamaTerms | None:
    """Return the terms of `base`, or None if it is no Llama. Refuse a `repo` whose name they forbid."""
    if not _LLAMA.search(base):
        return None
    terms = _terms_in(adapter) or _terms_in(local_base)
    if not terms:  # loading a model doesn't fetch its licence
        terms = _terms_in(download(base, revision, [f"{LICENCE_FILE}*"]))
    if not terms:
        raise InputError(
            f"{base}: comes without Llama's licence, which must go with a fine-tune. Copy {LICENCE_FILE} "
            f"from Meta's repository of that model into {adapter}."
        )
    owner, _, name = repo.partition("/")
    if terms.name_start and not _letters(name).startswith(_letters(terms.name_start)):
        raise InputError(
            f"--repo: the licence of {base} asks for a name that starts with {terms.name_start!r}. "
            f"Write {owner}/{terms.name_start.replace(' ', '-')}-{name}."
        )
    return terms
