"""The logs that a DATA or LOG argument names: a path, a tracer or a data set."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from whowhen.data.corpus import Corpus, DataSource
from whowhen.data.published import DATA_SETS, local_copy, read_named, read_recognised
from whowhen.data.weights import split_weight, weighted
from whowhen.errors import InputError, gist, listed
from whowhen.logs.folders import PreparedSource, is_labels
from whowhen.logs.in_memory import InMemory
from whowhen.logs.log_files import LOG_SUFFIX
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.reader import Named, Reader
from whowhen.logs.run_fields import Found, Remarks
from whowhen.logs.tracers import names_tracer
from whowhen.logs.tracers.tracer import Tracer
from whowhen.logs.who_and_when import SUBSETS
from whowhen.logs.writing import require_whole
from whowhen.records import Trajectory
from whowhen.runtime.transfers import transfer_errors
from whowhen.runtime.write_faults import writing

Data = str | PathLike[str] | Iterable[str | PathLike[str]] | Iterable[Trajectory]

HUB_REPO = "Kevin355/Who_and_When"
HUB_REVISION = "59b9fcba1aaed7bbf206b5f4d3c68b8face2f49c"


def _download_who_and_when() -> list[Path]:
    from huggingface_hub import constants, hf_hub_download

    try:
        with writing(constants.HF_HUB_CACHE):
            return [
                Path(hf_hub_download(HUB_REPO, f"{name}.parquet", repo_type="dataset", revision=HUB_REVISION))
                for name in SUBSETS
            ]
    except InputError:
        raise
    except transfer_errors() as error:
        raise InputError(
            f"who-and-when: can't download {HUB_REPO} from the Hugging Face Hub ({gist(error)}). Check the "
            "network, or clone github.com/ag2ai/Agents_Failure_Attribution and pass its Who&When folder."
        ) from None


def _who_and_when() -> list[Path]:
    return [local] if (local := local_copy("who_and_when")) else _download_who_and_when()


def _sample() -> list[Trajectory]:
    from whowhen.data.sample import sample_logs

    return sample_logs()


def _named(sources: Sequence[str | Path | Tracer]) -> Named:
    """Return the data sets by name, without those whose name was given and is an existing path."""
    published = {name: partial(read_named, own) for name, own in DATA_SETS.items()}
    named: Named = {**published, "who-and-when": _who_and_when, "sample": _sample}
    paths = {own.lower() for own in map(str, sources) if own.lower() in named and Path(own).exists()}
    return {name: read for name, read in named.items() if name not in paths}


def short_names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise InputError(f"{Path(*Counter(parts).most_common(1)[0][0])}: is named twice. Name it once.")
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({p[-n:] for p in parts}) == len(parts))
    return ["/".join(own[-depth:]) for own in parts]


def _joined(parts: Mapping[str, Sequence[Found]]) -> frozenset[str]:
    """Tell several sources' logs apart, and return the ids of those that took their source as a subset."""
    places: dict[object, str] = {}
    counts = Counter(found.log.id for part in parts.values() for found in part)
    subsets = {found.log.id: found.log.subset or name for name, part in parts.items() for found in part}
    named = set()
    for name, part in parts.items():
        for found in part:
            log = found.log
            if (other := places.setdefault((log.id, log.steps), name)) != name:
                raise InputError(f"{name}: the log {log.id!r} is also in {other}. Pass each log once.")
            # An injected fault belongs to the system of the run that it spoils.
            subset = log.subset or subsets.get(log.injection.origin if log.injection else "", name)
            found.log = replace(log, id=f"{log.id}@{name}" if counts[log.id] > 1 else log.id, subset=subset)
            if not log.subset:
                named.add(found.log.id)
    return frozenset(named)


def _prepared_from(
    name: str, logs: Mapping[str, Trajectory], stored: Sequence[PreparedSource]
) -> Iterator[DataSource]:
    """Divide a prepared folder into its sources again. `logs` are by their ids in the folder."""
    left = dict(logs)
    for number, source in enumerate(stored, 1):
        if source.subsets is None:
            yield DataSource(name, list(logs.values()), source.folds)
            return
        own = [replace(left.pop(key), subset=subset) for key, subset in source.subsets.items() if key in left]
        yield DataSource(f"{name}, source {number}", own, source.folds)
    if left:  # a user added them
        yield DataSource(name, list(left.values()))


def _in_memory(logs: Sequence[Trajectory]) -> Corpus:
    if not logs:
        raise InputError("data: is empty. Pass a path, a data set's name or some trajectories.")
    require_whole(logs, "data")
    return Corpus("data", [replace(log, steps=tuple(log.steps)) for log in logs])


def _as_list(data: Data) -> list[Any]:
    return [data] if isinstance(data, str | PathLike) or not isinstance(data, Iterable) else list(data)


def read_corpus(data: Data, options: ReadOptions | None = None) -> Corpus:
    """Read files, folders, `-` or named data sets, each with an optional `:WEIGHT`."""
    given = _as_list(data)
    if len(logs := [own for own in given if isinstance(own, Trajectory)]) == len(given):
        return _in_memory(logs)
    sources = [own if isinstance(own, str) else Path(own) for own in given if isinstance(own, str | PathLike)]
    if len(sources) < len(given):
        raise TypeError(
            "data should be a path or a data set's name, a list of those, or a list of Trajectory"
        )
    # A project's name may look like a weight.
    weights = [(own, 1.0) if names_tracer(own) else split_weight(own) for own in sources]
    sources = [own for own, _ in weights]
    reader = Reader(options, Remarks(), _named(sources), read_recognised)
    source = listed(list(map(str, sources)))
    parts, named = reader.read(sources), frozenset[str]()
    read = [found for part in parts for found in part]
    first_ids = [found.log.id for found in read]
    if len(parts) > 1:
        names = short_names([Path(own).expanduser() for own in sources])
        bare = [LOG_SUFFIX.sub("", name) for name in names]
        named = _joined(dict(zip(bare if len(set(bare)) == len(bare) else names, parts, strict=True)))
    factors = [weight for part, (_, weight) in zip(parts, weights, strict=True) for _ in part]
    logs = list(map(weighted, reader.finish(read, source), factors))
    files = {found.log.id: found.origin.file for found in read if found.origin.file}
    prepared = {
        found.log.id: (path.parent, first_id)
        for found, first_id in zip(read, first_ids, strict=True)
        if (path := found.origin.path) and path.parent in reader.prepared
    }
    notes = reader.remarks.notes
    origins = {found.log.id: found.origin for found in read}
    alone = {log.id: replace(log, subset=None) if log.id in named else log for log in logs}
    divided: list[DataSource] = []
    for name, part in zip(map(str, sources), parts, strict=True):
        ids = [found.log.id for found in part]
        if ids and all(log_id in prepared for log_id in ids):
            folder, _ = prepared[ids[0]]
            by_first_id = {prepared[log_id][1]: alone[log_id] for log_id in ids}
            divided += _prepared_from(name, by_first_id, reader.prepared[folder])
        else:
            divided.append(DataSource(name, [alone[log_id] for log_id in ids]))
    return Corpus(source, logs, notes, divided, files, reader.require_labels_used, named, prepared, origins)


def read_each(data: Data) -> list[Corpus]:
    """Read each source on its own, so that two may hold the same log."""
    given = _as_list(data)
    if given and all(isinstance(own, str | PathLike) for own in given):
        return list(map(read_corpus, given))
    return [read_corpus(given)]


def read_anything(source: object, options: ReadOptions) -> list[Trajectory]:
    """What `read_corpus` reads from paths, or else messages and runs in memory."""
    if isinstance(source, Iterator):
        source = list(source)
    given = list(source) if isinstance(source, list | tuple | set) else [source]
    paths = [own for own in given if isinstance(own, str | PathLike)]
    if paths and len(paths) == len(given):
        return read_corpus(paths, options).logs
    reader = Reader(options, Remarks(), {})
    (read,) = reader.read([held := InMemory(source)])
    return reader.finish(read, str(held))


def read_selection(
    sources: Sequence[str | Tracer],
    ids: Sequence[str] = (),
    options: ReadOptions | None = None,
    piped: bytes | None = None,
) -> tuple[list[Trajectory], list[str]]:
    """The logs of several sources, all or those with the given ids, and a message for each bad file."""
    refusals: list[str] = []
    reader = Reader(options, Remarks(refusals=refusals), _named(sources), read_recognised, piped)
    # `logs/*` names the labels file along with its logs, which would then be read twice.
    ordered = sorted(sources, key=lambda own: isinstance(own, str) and is_labels(own))
    read = [(found, own) for own, part in zip(ordered, reader.read(ordered), strict=True) for found in part]
    counts = Counter(found.log.id for found, _ in read)
    for found, source in read:
        if counts[found.log.id] > 1:
            found.log = replace(found.log, id=f"{found.log.id}@{source}")
    names = listed(list(map(str, sources)))
    logs = reader.finish([found for found, _ in read], names)
    if logs and (missing := sorted(set(ids) - {own for log in logs for own in _ids_of(log)})):
        refusals.append(f"{names}: no log has the id {missing[0]!r}. `whowhen show` lists the ids.")
        return [], refusals
    return [log for log in logs if not ids or not _ids_of(log).isdisjoint(ids)], refusals


def _ids_of(log: Trajectory) -> set[str | None]:
    """A conversation also answers to the id of each of its traces."""
    return {log.id, log.alias, *(part.log.id for part in log.parts)}
