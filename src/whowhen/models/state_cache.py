"""What frozen layers computed, kept on disk for every later epoch, fold and seed."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from whowhen.files import make_folder, write_bytes

Tensors = dict[str, Tensor]


class StateCache:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder

    def get(self, key: str, compute: Callable[[], Tensors]) -> Tensors:
        if self.folder is None:
            return compute()
        path = self.folder / f"{key}.safetensors"
        try:
            return load_file(path)
        except (FileNotFoundError, SafetensorError):
            tensors = compute()
        write_bytes(path, save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()}))
        return tensors


@contextmanager
def open_cache(folder: Path | None) -> Iterator[StateCache]:
    """A cache in `folder`, or in a temporary folder that goes when the work ends."""
    if folder is not None:
        make_folder(folder)
        yield StateCache(folder)
        return
    with tempfile.TemporaryDirectory(prefix="whowhen-") as temporary:
        yield StateCache(Path(temporary))
