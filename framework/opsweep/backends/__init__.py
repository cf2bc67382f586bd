"""The op libraries under test. Other packages add theirs through the `opsweep.backends` entry point."""

from contextlib import suppress
from functools import cache
from pkgutil import resolve_name

from opsweep.backends.base import Arithmetic, Backend, BackendOptions, Execution, Perfect
from opsweep.errors import unknown

__all__ = [
    "DEFAULT_BACKEND",
    "Arithmetic",
    "Backend",
    "BackendOptions",
    "Execution",
    "Perfect",
    "backend_names",
    "get_backend",
    "installed_backends",
]

DEFAULT_BACKEND = "torch"
_BUILT_IN = {
    "torch": "opsweep.backends.torch:TorchBackend",
    "torch-compile": "opsweep.backends.torch_compile:TorchCompileBackend",
    "tensix": "opsweep.tenstorrent.tensix:TensixBackend",
    "ttnn": "opsweep.tenstorrent.ttnn:TtnnBackend",
    "ttnn-cpu": "opsweep.tenstorrent.ttnn_cpu:TtnnCpuBackend",
}


def _registered() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group="opsweep.backends")} | _BUILT_IN


def backend_names() -> list[str]:
    return sorted(_registered())


def get_backend(name: str, options: BackendOptions | None = None) -> Backend:
    target = _BUILT_IN.get(name) or _registered().get(name)
    if target is None:
        raise unknown("backend", name, backend_names())
    backend: Backend = resolve_name(target)(options)
    return backend


@cache
def installed_backends() -> list[Backend]:
    """Those that import, to ask what a suite's axes may say: it is generated before its backend is chosen."""
    found = []
    for name in backend_names():
        with suppress(ImportError):
            found.append(get_backend(name))
    return found
