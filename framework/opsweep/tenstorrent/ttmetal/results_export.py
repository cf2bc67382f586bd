"""tt-metal's results_export files.

| shape | since | holds |
| --- | --- | --- |
| a list with `sweep_name` | 2024 | results by `input_hash`, without parameters; runs are appended |
| a list with `full_test_name` | August 2025 | one suite's `OpTest` records, with parameters |
| `oprun_*.json` | August 2025 | an `OpRun`: the same records, with the host, card and branch |
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from hashlib import blake2b, sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from opsweep.disk import file_name, replacing
from opsweep.errors import InputError
from opsweep.model import Failure, Kind, Result, Run, Vector
from opsweep.store.intake import failure_fields, storable
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.op_params import Unflattener, flatten, read_number, text_axes
from opsweep.tenstorrent.ttmetal.outcomes import (
    BACKEND,
    Recorded,
    name_of,
    output_text,
    read_outcome,
    read_time,
    to_result,
)
from opsweep.tenstorrent.ttmetal.serializer import input_hashes
from opsweep.values import dumps, plain

_BUFFERED = 5000
_WRITTEN_AS = {"XPASS": "pass", "XFAIL": "fail_assert_exception", "NOT_RUN": "skipped"}


class _Ours(msgspec.Struct):
    """What tt-metal's records have no field for. It travels in their free `config`."""

    kind: Kind
    failure: Failure


def is_results_export(data: Any) -> bool:
    return isinstance(data, list) or (isinstance(data, dict) and isinstance(data.get("tests"), list))


def read_runs(path: Path, data: Any) -> Iterator[Recorded]:
    """Where a file is only a list, a new run begins when the commit or host changes, or a vector recurs."""
    header, records = (data, data["tests"]) if isinstance(data, dict) else ({}, data)
    unflattener, seen = Unflattener(), set[str]()
    current, facts_so_far = None, None
    for number, record in enumerate(records, 1):
        try:
            result, input_hash, sure = _read_record(record, header, unflattener)
        except InputError as error:
            raise InputError(f"{path}, record {number}: {error}") from None
        facts = _facts(header or record)
        if current is None or (not header and (facts != facts_so_far or result.vector_id in seen)):
            if current:
                yield current
            start = ascii([facts, result.module, result.suite, input_hash or result.vector_id, result.time])
            run = Run(f"tt-{blake2b(start.encode(), digest_size=6).hexdigest()}", 0, **facts)
            current, facts_so_far, seen = Recorded(run, [], [], set()), facts, set()
        seen.add(result.vector_id)
        current.results.append(result)
        current.hashes.append(input_hash)
        if input_hash and not sure:
            current.unsure.add(input_hash)
    if current:
        yield current


def _text(fields: Mapping[str, Any], *names: str) -> str:
    found = str(next(filter(None, map(fields.get, names)), "")).strip()[:300]
    if found.lower() in ("n/a", "unknown", "couldn't get git hash!"):
        return ""
    return found if found.isprintable() else storable(found)


def _facts(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "commit": _text(fields, "git_sha", "git_hash"),
        "host": _text(fields, "host"),
        "user": _text(fields, "initiated_by", "user"),
        "branch": _text(fields, "git_branch_name"),
        "device": _text(fields, "card_type"),
    }


def _read_record(
    record: Any, header: Mapping[str, Any], unflattener: Unflattener
) -> tuple[Result, str, bool]:
    if not isinstance(record, dict) or "status" not in record:
        raise InputError("a result is an object with a status")
    module = name_of(record.get("full_test_name", record.get("sweep_name")), "sweep_name or full_test_name")
    suite = name_of(record.get("test_case_name", record.get("suite_name")), "suite_name or test_case_name")
    input_hash = _text(record, "input_hash", "vector_id")
    config = record["config"] if isinstance(record.get("config"), dict) else {}
    if params := record.get("op_params_set"):
        if not isinstance(texts := config.get("text_params") or [], list):
            raise InputError("config.text_params must be a list of names")
        vector, sure = unflattener.vector(module, suite, params, input_hash, texts)
    elif input_hash:
        vector, sure = assemble(module, suite, [("input_hash", json.dumps(input_hash))]), False
    else:
        raise InputError("it has neither an input_hash nor parameters")
    end = read_time(record.get("test_end_ts") or record.get("timestamp"))
    start = read_time(record["test_start_ts"]) if record.get("test_start_ts") else end
    extra = {"input_hash": input_hash, "device_perf": _device_perf(record)}
    outcome = replace(
        read_outcome(record["status"], record.get("message"), record.get("exception"), suite),
        e2e_ms=_number(record.get("e2e_perf")),
        extra={name: value for name, value in extra.items() if value},
    )
    if "opsweep" in config:
        try:
            ours = msgspec.convert(config["opsweep"], _Ours, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"config.opsweep is not as opsweep wrote it: {error}") from None
        outcome = replace(outcome, kind=ours.kind, failure=ours.failure)
    result = to_result(
        vector,
        outcome,
        end,
        duration_ms=round((end - start) * 1e3, 3),
        backend=_text(record, "backend") or BACKEND,
        arch=_text(record, "card_type") or _text(header, "card_type"),
        data_seed=_seed(config.get("data_seed")),
    )
    return result, input_hash, sure


def _seed(written: Any) -> int | None:
    if (seed := read_number(written, "config.data_seed")) is None:
        return None
    # From 2**53, a float has lost digits.
    if isinstance(seed, bool) or not 0 <= seed < 2 ** (53 if isinstance(seed, float) else 63) or seed % 1:
        raise InputError(f"config.data_seed must be a whole number with all its digits, not {written!r:.60}")
    return int(seed)


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    return None


def _device_perf(record: Mapping[str, Any]) -> Any:
    match record.get("metrics") or record.get("device_perf"):
        case [{"metric_name": _}, *_] as metrics if all(isinstance(each, dict) for each in metrics):
            return {str(each.get("metric_name")): _number(each.get("metric_value")) for each in metrics}
        case dict() | list() as perf:
            return plain(read_value(perf))
    return None


def write_results(folder: Path, results: Iterable[Result], runs: Sequence[Run]) -> int:
    """Write a file for each suite of each run, and an `oprun` for each run. Records wait on disk."""
    by_id, count = {run.id: run for run in runs}, 0
    groups: dict[str, dict[tuple[str, str], Path]] = {}
    failed: set[str] = set()
    waiting: dict[Path, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for count, result in enumerate(results, 1):
            run = by_id.setdefault(result.run_id, Run(result.run_id, result.time))
            suites = groups.setdefault(run.id, {})
            if (key := (result.module, result.suite)) not in suites:
                suites[key] = Path(scratch, str(count))
            waiting.setdefault(suites[key], []).append(json.dumps(_record(result, run)) + "\n")
            if result.failed or result.kind == "module":
                failed.add(run.id)
            if count % _BUFFERED == 0:
                _flush(waiting)
        _flush(waiting)
        for run_id, suites in groups.items():
            run = by_id[run_id]
            stamp = f"{datetime.fromtimestamp(run.started, timezone.utc):%Y%m%d_%H%M%S}"
            for (module, suite), spool in suites.items():
                name = f"{module.partition('.')[0]}_{_digest(f'{module} {suite} {run_id}')}_{stamp}.json"
                _write_list(folder / file_name(name), "[", [spool], "]")
            opening = json.dumps(_run_record(run, suites, run_id in failed))[:-1] + ', "tests": ['
            name = f"oprun_{run.host[:32] or 'unknown'}_{_digest(run_id)}_{stamp}.json"
            _write_list(folder / file_name(name), opening, suites.values(), "]}")
    return count


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]


def _flush(waiting: dict[Path, list[str]]) -> None:
    for spool, lines in waiting.items():
        with spool.open("a") as file:
            file.writelines(lines)
    waiting.clear()


def _write_list(path: Path, opening: str, spools: Iterable[Path], closing: str) -> None:
    with replacing(path) as draft, draft.open("w") as file:
        for spool in spools:
            with spool.open() as lines:
                for line in lines:
                    file.write(f"{opening}\n{line[:-1]}")
                    opening = ","
        file.write(f"\n{closing}\n")


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def _run_record(run: Run, suites: Iterable[tuple[str, str]], failed: bool) -> dict[str, Any]:
    return {
        "initiated_by": run.user or "unknown",
        "host": run.host or "unknown",
        "card_type": run.device or "unknown",
        "run_type": "sweeps",
        "run_contents": ", ".join(dict.fromkeys(module for module, _ in suites)),
        "git_author": "unknown",
        "git_branch_name": run.branch or "unknown",
        "git_sha": run.commit or "unknown",
        "github_pipeline_id": None,
        "run_start_ts": _moment(run.started),
        "run_end_ts": _moment(run.finished or run.started),
        "status": "did_not_finish" if run.finished is None else "fail" if failed else "passed",
    }


def _record(result: Result, run: Run) -> dict[str, Any]:
    extra = plain(result.extra) if result.extra else {}
    invalid = result.message if result.kind == "invalid" else None
    vector = Vector(result.vector_id, result.module, result.suite, result.params, invalid)
    text, status = output_text(result), _WRITTEN_AS.get(result.status, result.status.lower())
    error = None if status == "pass" else text
    perf = extra["device_perf"] if isinstance(extra.get("device_perf"), dict) else {}
    metrics = [(name, number) for name, value in perf.items() if (number := _number(value)) is not None]
    unresolved = result.params == dumps({"input_hash": extra.get("input_hash")})
    config: dict[str, Any] = {} if result.data_seed is None else {"data_seed": result.data_seed}
    if texts := text_axes(vector):
        config["text_params"] = texts
    if result.failure:
        config["opsweep"] = {"kind": result.kind, "failure": failure_fields(result.failure)}
    return {
        "github_job_id": None,
        "full_test_name": result.module,
        "test_start_ts": _moment(result.time - result.duration_ms / 1e3),
        "test_end_ts": _moment(result.time),
        "test_case_name": result.suite,
        "filepath": result.module,
        "success": status == "pass",
        "skipped": status == "skipped",
        "error_message": error,
        "error_hash": sha256(error.encode()).hexdigest() if error else None,
        "config": config or None,
        "frontend": "ttnn.op",
        "model_name": "n/a",
        "op_kind": result.module.partition(".")[0],
        "op_name": result.module.rpartition(".")[2],
        "framework_op_name": "sweep",
        "inputs": None,
        "outputs": None,
        "op_params": None,
        "git_sha": run.commit or "unknown",
        "status": status,
        "card_type": result.arch or "n/a",
        "backend": result.backend,
        "data_source": "ttnn op test",
        "input_hash": extra.get("input_hash") or next(input_hashes(vector)),
        "message": None if status == "skipped" else text,
        "exception": error,
        "metrics": [{"metric_name": name, "metric_value": number} for name, number in metrics] or None,
        "op_params_set": [] if unresolved else flatten(vector),
    }
