"""Reading users' files within limits, with errors that give the place, and writing files whole."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from opsweep.errors import InputError

MAX_BYTES = 2**30
MAX_DEPTH = 50
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"|([\[{])|([\]}])')


def find_files(paths: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """The given files, and those of these kinds anywhere in the given folders."""
    found: list[Path] = []
    for path in paths:
        inside = [each for each in path.rglob("[!.]*") if each.suffix.lower() in suffixes and each.is_file()]
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no {' or '.join(suffixes)} file")
        found += sorted(inside) or [path]
    return list(dict.fromkeys(found))


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    if not path.is_file():
        raise InputError(f"{path} " + ("is not a file" if path.exists() else "doesn't exist"))
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path} has {size:,} bytes, over the limit of {limit:,}")
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text") from None


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        data = json.loads(text)
        if _is_too_deep(data):
            raise RecursionError
        return data
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        problem, at = "the JSON ends too soon" if cut_short else f"not JSON: {fault}", error.pos
    except RecursionError:
        problem, at = f"nested more than {MAX_DEPTH} deep", _first_too_deep(text)
    except ValueError:
        problem, at = "a number has too many digits", next(re.finditer(r"(?<!\d)\d{640}", text)).start()
    place = json.JSONDecodeError(problem, text, at)
    raise InputError(f"{path}, line {place.lineno}, column {place.colno}: {problem}")


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        nested = [each for each in level if type(each) in (dict, list)]
        if not nested:
            return False
        level = list(chain.from_iterable(each.values() if type(each) is dict else each for each in nested))
    return True


def _first_too_deep(text: str) -> int:
    depth = 0
    for found in _BRACKET.finditer(text):
        depth += bool(found[1]) - bool(found[2])
        if depth > MAX_DEPTH:
            return found.start()
    return 0


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:100]}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_name(name: str) -> str:
    """A name from a store or a file, made unable to lead out of its folder."""
    return re.sub(r"[^\w.+=@ -]|^\.", "_", name)
