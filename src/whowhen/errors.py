"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cure."""


def gist(error: BaseException) -> str:
    """The first line of a library's message, to quote inside ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(".")
