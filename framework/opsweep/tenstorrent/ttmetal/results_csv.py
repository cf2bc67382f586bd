"""The CSV that tt-metal's YAML sweeps write: a row a case."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from hashlib import blake2b
from itertools import count, islice
from pathlib import Path
from typing import Any

from opsweep.disk import read_text, replacing
from opsweep.errors import InputError
from opsweep.model import PASSES, Result, Run
from opsweep.query.spreadsheet import csv_cell
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.notation import MAX_LENGTH, read_value
from opsweep.tenstorrent.ttmetal.outcomes import (
    BACKEND,
    Recorded,
    name_of,
    output_text,
    read_outcome,
    to_result,
)
from opsweep.tenstorrent.ttmetal.serializer import encoded_values
from opsweep.tenstorrent.ttmetal.yaml_sweeps import Case
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import DTYPES, LAYOUTS

COLUMNS = ("test_name", "input_shapes", "args", "data_seed", "env_vars", "status", "test_output", "pass/fail")
_NEEDED = ("test_name", "input_shapes", "data_seed", "pass/fail")
_VERDICTS = {"pass": "PASS", "fail": "FAIL_ASSERT_EXCEPTION", "skip": "NOT_RUN"}
_BACKEND_NOTE = re.compile(r" ?\[on ([\w.-]{1,40})\]$")
_PER_INPUT = {"dtype": "dtype", "layout": "layout", "input_mem_config": "memory_config"}
_HEADER_LINES = 20


def write_csv(folder: Path, cases: Sequence[Case], results: Iterable[Result], again: bool) -> list[Path]:
    """Each test's `output-file`, in the order of the cases. One from an earlier run is kept, numbered."""
    places = {(case.vector.id, case.data_seed): at for at, case in enumerate(cases)}
    first = {case.vector.id: at for at, case in reversed(list(enumerate(cases)))}
    rows: dict[str, list[tuple[int, int, list[Any]]]] = {}
    for result in results:
        at = places.get((result.vector_id, result.data_seed or 0), first.get(result.vector_id))
        if at is not None:
            rows.setdefault(cases[at].output_file, []).append((at, result.repeat, _row(cases[at], result)))
    for name, listed in rows.items():
        path = folder / name
        with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *(row for *_, row in sorted(listed, key=lambda r: r[:2]))])
            if path.is_file() and not again:
                older = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
                path.rename(next(each for each in older if not each.exists()))
    return [folder / name for name in rows]


def _memory(buffer: str) -> str:
    fields = f"memory_layout=TensorMemoryLayout::INTERLEAVED,buffer_type=BufferType::{buffer}"
    return "None" if buffer == "SYSTEM_MEMORY" else f"MemoryConfig({fields},shard_spec=std::nullopt)"


def _row(case: Case, result: Result) -> list[Any]:
    inputs = case.setup.inputs
    listed = {
        "dtype": [f"<DataType.{each.dtype}: {DTYPES.index(each.dtype)}>" for each in inputs],
        "layout": [f"<Layout.{each.layout}: {LAYOUTS.index(each.layout)}>" for each in inputs],
        "input_mem_config": [_memory(each.buffer) for each in inputs],
    }
    args = {name: f"[{', '.join(items)}]" for name, items in listed.items()}
    args["output_mem_config"] = _memory(case.setup.output_buffer)
    args |= {name: repr(value) for name, value in case.args.items()}
    ran, output = result.status != "NOT_RUN", output_text(result)
    if result.backend != BACKEND:  # no column would tell a model's verdict from a card's
        output += f" [on {result.backend}]"
    cells = [
        case.vector.suite,
        str(case.shapes),
        "{" + ", ".join(f"{name!r}: {text}" for name, text in args.items()) + "}",
        result.data_seed,
        str(tuple(case.env.items())),
        "skipped" if not ran else "completed" if result.kind in (None, "mismatch", "memory") else "error",
        output,
        "skip" if not ran else "pass" if result.status in PASSES else "fail",
    ]
    return list(map(csv_cell, cells))


def read_csv(path: Path) -> Recorded:
    """One run, as old as the file. The CSV has no ranges or thresholds, so its vectors can't run again."""
    text, time = read_text(path), path.stat().st_mtime
    results, digest = [], blake2b(digest_size=6)
    for line, row in _rows(path, text):
        try:
            result = _read_row(row, time)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        digest.update(ascii([result.vector_id, result.data_seed, result.status, result.message]).encode())
        results.append(result)
    return Recorded(Run(f"csv-{digest.hexdigest()}", time), results, [""] * len(results), set())


def _heading(cell: str) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", cell.lower()))
    return "pass/fail" if name == "pass_fail" else name


def _rows(path: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    stream = io.StringIO(text, newline="")
    for skipped, line in enumerate(islice(stream, _HEADER_LINES), 1):  # noqa: B007
        delimiter = max(",;\t|", key=line.count)
        header = [_heading(cell) for cell in line[:10_000].split(delimiter)]
        if "test_name" in header:
            break
    else:
        raise InputError(f"{path}, line 1: a results CSV has the columns {', '.join(COLUMNS)}")
    if wrong := [
        name for name in COLUMNS if header.count(name) > 1 or (name in _NEEDED and name not in header)
    ]:
        raise InputError(f"{path}, line {skipped}: the column {wrong[0]} must stand once in the header")
    width = max(at for at, name in enumerate(header) if name) + 1
    csv.field_size_limit(MAX_LENGTH)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or list(map(_heading, cells[:1])) == header[:1] != [""]:
                continue
            if len(cells) < width or any(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells under {width} headings")
            yield skipped + reader.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {skipped + reader.line_num}: {error}") from None


def _read_row(row: dict[str, str], time: float) -> Result:
    name, verdict = name_of(row["test_name"], "test_name"), row["pass/fail"].lower()
    if verdict not in _VERDICTS:
        raise InputError(f"pass/fail is {row['pass/fail']!r:.40}, not pass or fail")
    output = re.sub(r"^'(?=[-=+@])", "", row.get("test_output", ""))
    noted = _BACKEND_NOTE.search(output)
    raised = row.get("status", "").lower() == "error"
    outcome = read_outcome(_VERDICTS[verdict], output[: noted.start()] if noted else output, None, "", raised)
    vector = assemble(f"csv.{name}", name, _parameters(row).items())
    seed = _seed(row["data_seed"])
    return to_result(vector, outcome, time, data_seed=seed, backend=noted[1] if noted else BACKEND)


def _seed(text: str) -> int:
    """A spreadsheet may have grouped its digits, added `.0`, or rounded it to `1.11E+07`."""
    if re.fullmatch(r"\d{1,3}(,\d{3}){1,5}|\d{1,19}(\.0*)?|\d\.\d{1,18}[eE]\+?\d\d?", text, re.ASCII):
        seed = Decimal(text.replace(",", ""))
        if int(seed.as_tuple().exponent) <= 0 and seed == int(seed) < 2**63:
            return int(seed)
    raise InputError(f"data_seed must be a whole number with all its digits, not {text!r:.40}")


def _parameters(row: dict[str, str]) -> dict[str, str]:
    """An axis for each input's shape, dtype, layout and memory, so that triage can tell them apart."""
    shapes = json.loads(read_value(row["input_shapes"]))
    if not isinstance(shapes, list) or not 0 < len(shapes) <= 26:
        raise InputError(f"input_shapes must be a list of shapes, not {row['input_shapes']!r:.80}")
    encoded = read_value(row.get("args") or "{}")
    if row.get("args", "")[:1] == "{" and row["args"][-1] != "}":
        raise InputError(f"args is cut short: {row['args']!r:.80}")
    args: dict[str, Any] = (
        json.loads(encoded) if encoded.startswith("{") and encoded[1:3] != '"$' else {"args": row["args"]}
    )
    per_input = {"shape": [each.get("$tuple", each) if isinstance(each, dict) else each for each in shapes]}
    for old, field in _PER_INPUT.items():
        if isinstance(args.get(old), list):
            per_input[field] = args.pop(old)
    params: dict[str, Any] = {
        f"input_{letter}_{field}": value
        for field, values in per_input.items()
        for letter, value in zip("abcdefghijklmnopqrstuvwxyz", values, strict=False)
    }
    params |= {"output_memory_config" if key == "output_mem_config" else key: it for key, it in args.items()}
    if row.get("env_vars", "") not in ("", "()", "{}"):
        params["env"] = json.loads(read_value(row["env_vars"]))
    return dict(encoded_values(json.dumps(params, separators=(",", ":"))))
