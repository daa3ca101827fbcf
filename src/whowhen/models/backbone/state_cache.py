"""What frozen layers computed, kept on disk for every later epoch, fold and seed."""

from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from whowhen.runtime.files import make_folder, write_bytes

Tensors = dict[str, Tensor]


class StateCache:
    """Tensors on disk by key. Without a folder, they are computed each time."""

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
        make_folder(self.folder)
        write_bytes(path, save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()}))
        return tensors
