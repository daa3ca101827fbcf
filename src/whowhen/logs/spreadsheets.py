"""CSV and TSV, with a message or a run in each row, as the JSON of the same logs."""

import ast
import csv
import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, gist, listed
from whowhen.logs.formats.homemade import is_homemade
from whowhen.logs.formats.message_formats.parts import call_in
from whowhen.logs.formats.order import TIME_KEYS, in_time_order
from whowhen.logs.formats.producer import Placed
from whowhen.logs.formats.refusals import is_trace_table
from whowhen.logs.formats.spans import langfuse
from whowhen.logs.formats.values import decoded, loose, loose_key
from whowhen.logs.in_memory import as_json
from whowhen.logs.outcomes import may_be_outcome, verdict
from whowhen.logs.run_facts import ERROR_KEYS, START_KEYS
from whowhen.logs.run_fields import Remarks
from whowhen.records import conventional_kind
from whowhen.runtime.files import MAX_BYTES, limited_text

Row = dict[str, str]  # without its empty cells

TABLE_SUFFIX = re.compile(r"\.(csv|tsv)(\.gz)?$", re.IGNORECASE)

_SPEAKERS = ("agent", "agent_name", "sender", "speaker", "author", "from", "actor", "name", "role", "source")
_TEXTS = ("content", "text", "message", "utterance")
_HISTORIES = {"messages", "history"}
_TOOLS = ("tool", "tool_name", "tool_call")
_ARGUMENTS = ("arguments", "args", "tool_args", "tool_input")
_RESULTS = ("observation", "tool_result", "tool_output")
_RUNS = ("run_id", "run", "conversation_id", "session_id", "thread_id", "trace_id", "chat_id", "dialogue_id")
_AS_THEY_ARE = ("role", "note", "kind", "step", "receiver", "recipient", "to", "tool_call_id")
_OF_A_STEP = {
    *_SPEAKERS,
    *_TEXTS,
    *_TOOLS,
    *_ARGUMENTS,
    *_RESULTS,
    *_AS_THEY_ARE,
    "tool_calls",
    "failed",
    "is_error",
}
_COUNTERS = ("", "id", "index", "turn", "message_id", *TIME_KEYS)
_WHOLE = re.compile(r"(\d+)[.,]0+")


def _lines(text: str, file: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with the line that it starts on."""
    reader, line = (
        csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True, skipinitialspace=True),
        1,
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not (line == 1 and cells[0].lower().startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: broken CSV ({gist(error)}). Put a cell with quotes in quotes, and "
            "double those inside it."
        ) from None


def _names(cells: Sequence[str]) -> list[str]:
    return ["_".join(name.lower().replace("-", " ").split()) for name in cells]


def _heads_logs(names: set[str]) -> bool:
    if is_homemade(loose(dict.fromkeys(names, "1"))):
        return True
    return bool((names & set(_SPEAKERS) and names & set(_TEXTS)) or (len(names) > 1 and names & _HISTORIES))


def _header(text: str, is_header: Callable[[set[str]], bool]) -> tuple[int, str]:
    """Return the header's line and its separator. A title may stand above it."""
    lines = io.StringIO(text[:100_000], newline=None).readlines()[:50]
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            if is_header(set(_names(line.replace('"', "").split(delimiter)))):
                return number, delimiter
        if "{" in line:  # the rows have begun
            break
    first = next((line for line in lines if re.search(r"\w", line) and line[:4].lower() != "sep="), "")
    return 1, max(",;\t", key=first.count)


def _rows(path: Path, remarks: Remarks, is_header: Callable[[set[str]], bool]) -> list[tuple[Row, str]]:
    text = limited_text(path, file := str(path), may_be_cut=False)
    start, delimiter = _header(text, is_header)
    lines, header = _lines(text, file, delimiter), []
    for line, cells in lines:
        if line >= start:
            header = _names(cells)
            break
        remarks.notes.append(f"{file}, line {line}: above the columns' names, so it was passed over.")
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{file}: two columns are called {twice[0]!r}. Rename one.")
    rows = []
    for line, cells in lines:
        row = {}
        for index, cell in enumerate(cells):
            name = header[index] if index < len(header) else ""
            if name and cell.strip():
                is_number = name.endswith(("id", "step", "run")) and _WHOLE.fullmatch(cell.strip())
                row[name] = is_number[1] if is_number else cell
            elif cell.strip() and (index or not cell.strip().isdigit()):  # pandas numbers its rows
                raise InputError(
                    f"{file}, line {line}: cell {index + 1} is in no named column. Name the column in the "
                    "first row, or put the text that holds a separator in quotes."
                )
        rows.append((row, f"{file}, line {line}"))
    return rows


def _value(cell: str) -> Any:
    """A list of objects or an object: as JSON, or as Python prints it, which is how pandas saves one."""
    if not re.match(r"\s*(\[\s*)?\{", cell):
        return cell
    if (value := decoded(cell)) is not cell:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return as_json(ast.literal_eval(cell.strip()))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return cell


def _first(row: Row, names: Sequence[str]) -> str:
    return next((row[name] for name in names if name in row), "")


def _is_whole_call(cell: str) -> bool:
    """Whether a tool's cell holds the arguments too, as JSON or as NAME(ARGUMENTS)."""
    return bool(re.match(r"[\w.-]+\(|\[?\s*\{", cell))


def _messages(rows: Sequence[tuple[Row, str]]) -> Iterator[dict[str, Any]]:
    caller = ""
    for row, place in rows:
        speaker, text, tool = _first(row, _SPEAKERS).strip(), _first(row, _TEXTS), _first(row, _TOOLS).strip()
        if not speaker:
            raise InputError(f"{place}: no speaker. Fill in who said this, or remove the row.")
        message: dict[str, Any] = {key: row[key].strip() for key in _AS_THEY_ARE if key in row}
        if message.get("role", speaker).lower() in ("tool", "function"):
            tool = tool or row.get("name", "").strip()
            text = text or _first(row, _RESULTS)
            if _is_whole_call(tool):
                tool = call_in(_value(tool)).name
            message |= {"role": "tool", "agent": caller, "name": "" if tool.lower() == "tool" else tool}
            message["status"] = "error" if verdict(_first(row, ("failed", "is_error"))) else ""
        else:
            message["agent"] = "" if speaker == message.get("role") else speaker
            message["tool_calls"] = _value(row.get("tool_calls", ""))
            arguments, message["observation"] = _first(row, _ARGUMENTS), _first(row, _RESULTS)
            if tool and not arguments and isinstance(_value(text), dict):
                arguments, text = text, ""
            if _is_whole_call(tool) and not arguments:
                message["tool_calls"] = _value(tool)
            elif tool and (arguments or message["observation"] or not text):
                message["tool_calls"] = [{"name": tool, "arguments": arguments}]
            caller = caller if speaker.lower() in ("user", "human", "system") else speaker
        yield {key: value for key, value in message.items() if value} | {"content": text}


def _runs(rows: Sequence[tuple[Row, str]], columns: set[str]) -> list[list[tuple[Row, str]]]:
    """Group rows into runs by their id, or by `step` starting again. An empty id means the one above."""
    ids = [row["id"] for row, _ in rows if "id" in row]
    keys = [*_RUNS, "id", "task_id", "question_id"]
    if len(set(ids)) == len(rows):  # then `id` names messages, and not runs
        keys.remove("id")
    key = next((own for own in keys if own in columns), "")
    groups, name = defaultdict(list), ""
    for row, place in rows:
        name = row.get(key, name).strip()
        groups[name].append((row, place))
    runs: list[list[tuple[Row, str]]] = []
    for group in groups.values():
        ordered = in_time_order(group, is_table=True)
        first, last = ordered[0][0].get("step"), None
        may_restart = key in ("", "task_id", "question_id") and first in ("0", "1")
        for index, (row, place) in enumerate(ordered):
            if index == 0 or (may_restart and row.get("step") == first != last):
                runs.append([])
            runs[-1].append((row, place))
            last = row.get("step")
    # In the file's order, because a run without an id is named by its position.
    positions = {place: index for index, (_, place) in enumerate(rows)}
    return sorted(runs, key=lambda run: positions[run[0][1]])


def _is_of_tool(row: Row) -> bool:
    names = [row[name] for name in (*_SPEAKERS, "kind", "type") if name in row]
    return bool(_first(row, (*_TOOLS, "tool_calls", "tool_call_id"))) or "tool" in map(
        conventional_kind, names
    )


def _run(rows: Sequence[tuple[Row, str]], remarks: Remarks) -> dict[str, Any]:
    """A column with one value in all of a run's rows is a key of the run."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for row, _ in rows:
        for name in row.keys() - _OF_A_STEP:
            values[name][row[name].strip()] = None
    # How a call ended says nothing of how the run did.
    beside_tools = {name for row, _ in rows if not _is_of_tool(row) for name in row}
    for name in values.keys() - beside_tools:
        if name in ERROR_KEYS or may_be_outcome(name):
            del values[name]
            remarks.unread_keys.add(name)
    remarks.unread_keys |= {name for name, own in values.items() if len(own) > 1 and name not in _COUNTERS}
    run = {
        name: next(iter(own)) for name, own in sorted(values.items()) if len(own) == 1 or name in START_KEYS
    }
    if run_id := _first(run, _RUNS):
        run = {name: value for name, value in run.items() if name not in _RUNS} | {"id": run_id}
    return {name: _value(value) for name, value in run.items()} | {"messages": list(_messages(rows))}


def read_objects(path: Path, remarks: Remarks, is_header: Callable[[set[str]], bool]) -> list[Placed]:
    """Read each row as an object. `is_header` tells the columns' names from a title above them."""
    rows = _rows(path, remarks, is_header)
    return [({name: _value(cell) for name, cell in row.items()}, place) for row, place in rows]


def read_table(path: Path, remarks: Remarks) -> list[Placed]:
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        rows = _rows(path, remarks, _heads_logs)
    finally:
        csv.field_size_limit(limit)
    columns = {name for row, _ in rows for name in row}
    keys = dict.fromkeys(map(loose_key, columns))
    spans = (
        bool(columns & {"span_id", "context.span_id"}) or langfuse.FORMAT.fits(keys) or is_trace_table(keys)
    )
    if columns & set(_SPEAKERS) and columns & set(_TEXTS) and not columns & _HISTORIES:
        documents = [(_run(own, remarks), own[0][1]) for own in _runs(rows, columns)]
    else:
        documents = [({name: _value(cell) for name, cell in row.items()}, place) for row, place in rows]
        is_known = spans or any(is_homemade(loose(row)) for row, _ in documents)
        if not is_known and not any(isinstance(cell, list) for row, _ in documents for cell in row.values()):
            filled = listed(sorted(name[:40] for name in columns)) or "none"
            raise InputError(
                f"{path}: a table without messages (its filled columns: {filled}). "
                "Give it the columns `agent` and `content`, or `messages` with a JSON list in each row. "
                "If it holds labels, pass it as --labels."
            )
    return [(documents[0][0], str(path))] if len(documents) == 1 else list(documents)
