"""Pinned vectors: JSON Lines files that `run --vectors` replays."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from opsweep.disk import read_text, replacing
from opsweep.errors import InputError, unknown
from opsweep.model import Result, Vector
from opsweep.values import plain, vector_id

MAX_LINE = 10_000_000


class Pinned(msgspec.Struct, frozen=True):
    """A vector that doesn't come from its suite, with how it ran before, if that is known."""

    vector: Vector
    data_seed: int | None = None
    backend: str | None = None

    @classmethod
    def of(cls, result: Result) -> "Pinned":
        return cls(result.vector, result.data_seed, result.backend)

    def line(self) -> str:
        vector = self.vector
        fields = {"module": vector.module, "suite": vector.suite, "params": json.loads(vector.params)}
        return json.dumps(fields | {"data_seed": self.data_seed, "backend": self.backend})


class _Line(msgspec.Struct):
    module: str
    suite: str
    params: dict[str, Any]
    data_seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    backend: str | None = None
    note: str = ""


def read_pinned(path: Path) -> Iterator[Pinned]:
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            while text := file.readline(MAX_LINE):
                number += 1
                if len(text) == MAX_LINE:
                    raise InputError(f"the line is longer than {MAX_LINE:,} characters")
                if text.strip():
                    yield _parse(text)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except RecursionError:
        raise InputError(f"{path}, line {number}: nested too deeply") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {number}, column {error.pos + 1}: {error.msg}; expected JSON Lines"
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def add_pinned(path: Path, pinned: Iterable[Pinned]) -> int:
    """Returns how many were new. The file may be under version control, so its lines stay."""
    before = read_text(path).rstrip() if path.exists() else ""
    seen = {(each.vector.id, each.data_seed, each.backend) for each in read_pinned(path)} if before else set()
    known = len(seen)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(before and f"{before}\n")
        for each in pinned:
            if (key := (each.vector.id, each.data_seed, each.backend)) not in seen:
                seen.add(key)
                file.write(f"{each.line()}\n")
    return len(seen) - known


def _parse(text: str) -> Pinned:
    fields = json.loads(text.rstrip(), parse_constant=lambda name: {"$float": repr(float(name))})
    if isinstance(fields, dict):
        fields = {name.strip().lower(): value for name, value in fields.items()}
        for name in fields.keys() - set(_Line.__struct_fields__):
            raise unknown("field", name, _Line.__struct_fields__)
    line = msgspec.convert(fields, _Line, strict=False)
    params = json.dumps(line.params, separators=(",", ":"), allow_nan=False)
    plain(params)  # raises if a tag is malformed
    vector = Vector(vector_id(line.module, line.suite, params), line.module, line.suite, params)
    return Pinned(vector, line.data_seed, line.backend or None)
