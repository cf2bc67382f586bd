"""The baseline file: which vectors are known to pass, and how the others are known to fail.

JSON Lines, sorted, so that git shows a changed vector as one changed line. The first line holds the version.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from opsweep.analysis.severity import Measure
from opsweep.errors import InputError, unknown
from opsweep.query import jsonable
from opsweep.settings import in_project, settings

DEFAULT_BASELINE = "results/baseline.jsonl"
VERSION = 2
MAX_LINE = 10_000_000
_HEADER = "opsweep_baseline"
_Name = Annotated[str, msgspec.Meta(pattern=r"^\S(.*\S)?$")]
_STATUS = Literal[
    "NOT_RUN",
    "PASS",
    "XPASS",
    "XFAIL",
    "FAIL_ASSERT_EXCEPTION",
    "FAIL_CRASH_HANG",
    "FAIL_L1_OUT_OF_MEM",
    "FAIL_WATCHER",
    "FAIL_UNSUPPORTED_DEVICE_PERF",
]


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    module: _Name
    suite: str
    vector_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    backend: _Name
    arch: str
    status: _STATUS
    """`NOT_RUN` accepts that a vector which failed is now unsupported."""
    pcc: float | None = None
    faults: tuple[str, ...] = ()
    """The signature of each way in which it fails. With none, any way is accepted."""
    params: dict[str, Any] | None = None
    """Of a failure, for whoever reviews the file."""
    size: dict[Measure, float] = {}
    """How large a failure is accepted. Version 1 has only `pcc` for that."""

    @property
    def key(self) -> tuple[str, ...]:
        return self.module, self.suite, self.vector_id, self.backend, self.arch


_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = msgspec.json.Decoder(Entry, strict=False).decode


def baseline_path() -> Path:
    return Path(settings().baseline or in_project(DEFAULT_BASELINE))


def find_baseline() -> Path | None:
    """The project's baseline. One that a setting names is returned even if it is missing."""
    return path if (path := baseline_path()).is_file() or settings().baseline else None


def write_baseline(path: Path, entries: Iterable[Entry]) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        lines = [{_HEADER: VERSION}, *msgspec.to_builtins(sorted(entries, key=lambda each: each.key))]
        for line in lines:
            if "size" in line:
                line["size"] = jsonable(line["size"])
        unfinished.write_text("".join(f"{_encode(line)}\n" for line in lines), "ascii", newline="\n")
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_baseline(path: Path) -> list[Entry]:
    entries: dict[tuple[str, ...], Entry] = {}
    number = headers = 0
    try:
        for number, line in _lines(path):  # noqa: B007
            if not headers:
                headers = _check_header(line)
            elif (entry := _entry(line)) != entries.setdefault(entry.key, entry):
                raise InputError(f"vector {entry.vector_id} stands twice, with different results")
    except OSError as error:
        advice = "; `opsweep baseline` writes one" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"can't read the baseline {path}: {error.strerror}{advice}") from None
    except UnicodeError:
        raise InputError(f"the baseline {path} is not UTF-8 text") from None
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{path}, line {number}: {error}") from None
    if not headers:
        raise InputError(f"the baseline {path} is empty; delete it, and `opsweep baseline` writes one")
    return list(entries.values())


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if line.strip():
                yield number, line


def _fields(line: str) -> dict[str, Any]:
    if len(line) == MAX_LINE:
        raise InputError(f"the line is longer than {MAX_LINE:,} characters")
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        raise InputError("a merge conflict is unresolved")
    try:
        fields = json.loads(line.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(f"{error.msg} at column {error.colno}; a baseline is JSON Lines") from None
    if not isinstance(fields, dict):
        raise InputError("each line of a baseline is a JSON object")
    return {name.strip().lower(): value for name, value in fields.items()}


def _check_header(line: str) -> int:
    version = str(_fields(line).get(_HEADER, "")).removesuffix(".0")
    if not version:
        raise InputError(f'this is no baseline: one starts with {{"{_HEADER}":{VERSION}}}')
    if version not in ("1", str(VERSION)):
        raise InputError(
            f"the baseline has version {version}; this opsweep reads up to {VERSION}: upgrade it"
        )
    return VERSION


def _entry(line: str) -> Entry:
    try:
        return _decode(line)
    except msgspec.MsgspecError:  # as typed by hand, or wrong
        fields = {name: value for name, value in _fields(line).items() if value is not None}
    for name in fields.keys() - set(Entry.__struct_fields__):
        raise unknown("field", name, Entry.__struct_fields__)
    for name, case in (("status", str.upper), ("vector_id", str.lower), ("module", str), ("backend", str)):
        if isinstance(fields.get(name), str):
            fields[name] = case(fields[name].strip())
    return msgspec.convert(fields, Entry, strict=False)
