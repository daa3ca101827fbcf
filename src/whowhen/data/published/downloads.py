"""A data set's files from its repository, at a pinned revision."""

import logging
from pathlib import Path

from whowhen.data.published.data_set import DataSet
from whowhen.errors import InputError, gist
from whowhen.runtime.write_faults import writing

logger = logging.getLogger(__name__)

RAW_FILES = "https://raw.githubusercontent.com"


def download(data_set: DataSet) -> list[Path]:
    """A file that is in the cache with the right checksum is not fetched again."""
    facts = data_set.facts
    cure = f"put it in WHOWHEN_DATA as {data_set.folder}/"
    if not data_set.model_labelled:
        cure = f"pass its folder, or {cure}"
    if not facts.revision:
        raise InputError(f"{facts.name}: can't be downloaded. {data_set.how_to_get}, and {cure}.")
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    repository = facts.source.removeprefix("https://github.com/")
    files = pooch.create(
        pooch.os_cache("whowhen") / facts.name,
        f"{RAW_FILES}/{repository}/{facts.revision}/",
        registry=dict(data_set.checksums),
    )
    if not all((files.abspath / name).exists() for name in data_set.checksums):
        logger.info("Downloading %s into %s", facts.name, files.abspath)
    try:
        with writing(files.abspath):
            return [Path(files.fetch(name)) for name in data_set.checksums]
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = gist(error) if isinstance(error, OSError) else "a file's checksum is wrong"
        raise InputError(
            f"{facts.name}: can't be downloaded ({cause}). Check the network, or clone {facts.source} "
            f"and {cure}."
        ) from None
