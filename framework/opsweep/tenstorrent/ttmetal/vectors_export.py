"""tt-metal's vectors_export files: one a module, as `{suite: {input_hash: vector}}`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from hashlib import blake2b
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from opsweep.disk import file_name, read_json, replacing
from opsweep.errors import InputError
from opsweep.model import Suite, Vector
from opsweep.store.intake import storable
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.outcomes import STAMP, name_of, read_time
from opsweep.tenstorrent.ttmetal.serializer import RESERVED, input_hashes, write_vector

_MANIFESTS = ("export_manifest.json", "generation_manifest.json")
_GROUP = re.compile(r"\.(?:mesh_\d+x\d+|hw_[\w-]+_\d+c)(?=\.json$)")


class Exported(NamedTuple):
    suite: Suite
    """Its tag is empty if the file states none."""
    vectors: list[Vector]
    by_hash: dict[str, int]
    """Each input_hash, and the index of its vector."""


def by_module(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """tt-metal splits a module's file by mesh or hardware. This lists the parts under the whole's name."""
    found: dict[Path, list[Path]] = {}
    for file in files:
        if file.name not in _MANIFESTS:
            found.setdefault(file.parent / _GROUP.sub("", file.name), []).append(file)
    return found


def read_parts(files: list[Path]) -> Any:
    """The JSON of one file, or that of a module's parts as one."""
    if len(files) == 1:
        return read_json(files[0])
    whole: dict[str, dict[str, Any]] = {}
    for file in files:
        for suite, vectors in _checked(file, read_json(file)).items():
            whole.setdefault(suite, {}).update(vectors)
    return whole


def read_vector(fields: Mapping[str, Any], module: str, suite: str) -> Vector:
    """The vector that tt-metal serialized as these fields."""
    values = []
    for name, serialized in fields.items():
        # Its generator gives `traced_source` to vectors that have none, too.
        if name not in RESERVED and (name, serialized) != ("traced_source", []):
            try:
                values.append((name_of(name, "a parameter"), read_value(serialized)))
            except InputError as error:
                raise InputError(f"{name!r:.80}: {error}") from None
    validity = str(fields.get("validity", "VALID")).rpartition(".")[2].strip().upper()
    if validity not in ("VALID", "INVALID"):
        raise InputError(f"validity is {fields['validity']!r:.80}, not VectorValidity.VALID or INVALID")
    if not values or any(name[0] == "$" for name, _ in values):
        raise InputError("it has no parameters, or one whose name starts with $")
    return assemble(module, suite, values, _reason(fields) if validity == "INVALID" else None)


def _reason(fields: Mapping[str, Any]) -> str:
    text = str(fields.get("invalid_reason") or "no reason given")
    return storable(str(json.loads(read_value(text))) if text[0] in "'\"" else text)


def is_vectors_export(data: Any) -> bool:
    return isinstance(data, dict) and bool(data) and all(isinstance(each, dict) for each in data.values())


def _checked(path: Path, data: Any) -> dict[str, dict[str, Any]]:
    if not is_vectors_export(data):
        raise InputError(f"{path} is no vectors_export file, which maps suites to vectors by input_hash")
    return dict(data)


def read_suites(path: Path, data: Any, module: str | None = None) -> Iterator[Exported]:
    """`module` is for vectors that name none; by default the file's name."""
    for name, listed in _checked(path, data).items():
        vectors: list[Vector] = []
        at: dict[str, int] = {}
        by_hash, tag, created = {}, "", 0.0
        for key, fields in listed.items():
            try:
                if not isinstance(fields, dict):
                    raise InputError(f"a vector is an object, not {fields!r:.40}")
                named = name_of(
                    fields.get("sweep_name") or module or Path(_GROUP.sub("", path.name)).stem, "sweep_name"
                )
                if not vectors:
                    tag = name_of(fields["tag"], "tag") if fields.get("tag") else ""
                    created = read_time(fields["timestamp"]) if fields.get("timestamp") else 0.0
                elif named != vectors[0].module:
                    raise InputError(f"its sweep_name is {named}, but the suite's is {vectors[0].module}")
                vector = read_vector(fields, named, name_of(name, "a suite"))
            except InputError as error:
                raise InputError(f"{path}, suite {name!r:.80}, vector {key[:56]}: {error}") from None
            by_hash[key] = at.setdefault(vector.id, len(vectors))
            if by_hash[key] == len(vectors):
                vectors.append(vector)
        if vectors:
            contents = "".join(sorted(f"{each.id}{each.invalid!a}" for each in vectors))
            digest = blake2b(contents.encode(), digest_size=12).hexdigest()
            invalid = sum(each.invalid is not None for each in vectors)
            suite = Suite(
                vectors[0].module, vectors[0].suite, tag, digest, len(vectors), invalid, "", created
            )
            yield Exported(suite, vectors, by_hash)


def write_vectors(folder: Path, vectors: Iterable[Vector], tag: str) -> int:
    """Write vectors that come grouped by module and suite. A file keeps its other suites, as in tt-metal."""
    stamp, count = datetime.now(timezone.utc).strftime(STAMP), 0
    for module, of_module in groupby(vectors, lambda each: each.module):
        path = folder / f"{file_name(module)}.json"
        others = read_json(path) if path.exists() else {}
        if others and not is_vectors_export(others):
            raise InputError(f"{path} is in the way: it is no vectors_export file")
        with replacing(path) as draft, draft.open("w") as file:
            opening = "{"
            for suite, of_suite in groupby(of_module, lambda each: each.suite):
                others.pop(suite, None)
                file.write(f"{opening}\n{json.dumps(suite)}: ")
                opening, seen = "{", set()
                for vector in of_suite:
                    key = next(input_hashes(vector))
                    key += vector.id * (key in seen)  # tt-metal can't tell 1 from "1"
                    seen.add(key)
                    fields = write_vector(vector, "safe") | {
                        "timestamp": stamp,
                        "input_hash": key,
                        "tag": tag,
                    }
                    file.write(f'{opening}\n  "{key}": {json.dumps(fields)}')
                    opening, count = ",", count + 1
                file.write("\n}")
            file.writelines(f",\n{json.dumps(name)}: {json.dumps(kept)}" for name, kept in others.items())
            file.write("\n}\n")
    return count
