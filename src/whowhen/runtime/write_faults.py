"""Turn the system's error number for a full disk or a read-only place into one message."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whowhen.errors import InputError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DENIED = (errno.EACCES, errno.EPERM)
# safetensors and tokenizers give the system's error number only in their text.
_NUMBER = re.compile(r"\(os error (\d+)\)")


def _cure(number: int | None) -> str:
    if number in _FULL:
        return "Free some space there, and run the same command again."
    if number in (*_DENIED, errno.EROFS):
        return "Check its permissions and its folder's, or choose another place."
    return "Choose another place."


def unwritable(place: Path | str, error: OSError) -> InputError:
    return InputError(f"{place}: can't be written ({error.strerror}). {_cure(error.errno)}")


def _fault(place: Path | str, error: BaseException) -> InputError | None:
    if isinstance(error, OSError):
        path = error.filename2 or error.filename  # a copy names its source first
        if error.errno in (*_FULL, errno.EROFS):
            return unwritable(path or place, error)
        if error.errno in _DENIED and path:  # it may have been a read
            return InputError(f"{error.filename}: {error.strerror}. {_cure(error.errno)}")
    if (found := _NUMBER.search(str(error))) and (number := int(found[1])) in (*_FULL, *_DENIED, errno.EROFS):
        return unwritable(place, OSError(number, os.strerror(number)))
    return _fault(place, error.__cause__) if error.__cause__ else None


@contextmanager
def writing(place: Path | str) -> Iterator[None]:
    """Report a failed write in the block, at the file that the system names or else at `place`.

    Any other error passes through.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The tokenizers library raises no narrower class.
        if fault := _fault(place, error):
            raise fault from None
        raise
