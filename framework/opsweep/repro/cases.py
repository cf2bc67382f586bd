"""Choosing and writing the form of each test. This imports sweep modules, so it runs in a child."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from msgspec import Struct

from opsweep.backends import Backend, BackendOptions, get_backend
from opsweep.backends.base import Script
from opsweep.errors import OpsweepError
from opsweep.inputs import resolve_scalar
from opsweep.model import Result, Task
from opsweep.modules import SweepFolder, load_sweep, seed_everything
from opsweep.modules.folder import bundled_folder
from opsweep.modules.neighbours import hides_a_library
from opsweep.ops.call import Plan
from opsweep.repro.document import Case, statement
from opsweep.runner.executor import takes_device
from opsweep.values import dumps
from opsweep.values.source import literal, sources

STARTUP_SECONDS = 300
"""What a process of its own may take besides the op: imports, the device, inputs and the reference."""


class Target(Struct, frozen=True):
    result: Result
    device: str | None = None
    timeout: float | None = None
    """The run's own, which replaced the module's."""
    earlier: tuple[Task, ...] = ()
    """What must run before it."""

    @property
    def fatal(self) -> bool:
        return self.result.kind in ("crash", "timeout")


class Writer:
    """Writes the tests for failures of one module."""

    def __init__(self, folder: SweepFolder, name: str, beside: Path | None) -> None:
        self._folder, self._name, self._beside = folder, name, beside
        self._sweep = load_sweep(folder, name)

    def case(self, failure: Target) -> Case:
        """A test without opsweep where the backend and the values allow it; else one that calls `replay`."""
        if failure.earlier:
            return self._replay(failure)
        with suppress(Exception):  # whatever is wrong, the replay will meet it as the run did
            backend = get_backend(failure.result.backend, BackendOptions(failure.device))
            write = self._declarative if self._sweep.declarative else self._with_run
            return write(failure, backend)
        return self._replay(failure)

    def _declarative(self, failure: Target, backend: Backend) -> Case:
        from opsweep import trial
        from opsweep.repro import declarative
        from opsweep.trial.axes import taken_by_inputs
        from opsweep.trial.functions import own_parts

        result = failure.result
        values = self._sweep.values(result.params)
        own = own_parts(self._sweep.module)
        seed_everything(result.data_seed or 0)
        plan = trial.plan(values, result.data_seed or 0, self._sweep.module)
        given = {
            axis: resolve_scalar(values[axis], axis, plan.data_seed) for axis in taken_by_inputs(values, own)
        }
        printable = all(map(_is_printable, (plan.kwargs, plan.context, given)))
        plain = printable and not self._has_fixture and not _needs_checks(result, plan)
        script = backend.script(plan) if plain else None
        if script is None:
            case = self._replay(failure, not any(own))
        else:
            case, call = Case(result), trial.draw(plan)
            if any(own):
                self._load(case)
                case.body.append(f"seed_all({plan.data_seed})")
            self._include(case, script)
            declarative.write_inputs(case, call, backend, given if own.inputs else None)
            self._watch(case, failure, script)
            declarative.write_op(case, call, script)
            if failure.fatal:
                case.body.append("faulthandler.cancel_dump_traceback_later()")
            declarative.write_verdict(case, call, backend)
        return case

    def _with_run(self, failure: Target, backend: Backend) -> Case:
        result, script = failure.result, backend.device_script()
        arguments, needs = sources(result.params)
        if script is None or "lookup" in needs or self._has_fixture:
            return self._replay(failure)
        from opsweep.repro import harness

        case = Case(result, imports={f"import {library}" for library in needs})
        self._include(case, script)
        self._load(case)
        entries = [f"    {name!r}: {source}," for name, source in arguments.items()]
        case.body += [script.body, "\n".join(["params = {", *entries, "}"])]
        if adapt := self._folder.checkout.arguments:
            case.body.append(f"params = {case.uses(resolve_name(adapt))}(sweep.run, params)")
        case.body += [f"data_seed = {result.data_seed or 0}", "seed_all(data_seed)"]
        if prepare := self._folder.checkout.repro_source:
            case.body.append(prepare.strip())
            case.fixtures.append("monkeypatch")
        self._watch(case, failure, script)
        device = ", device=device" if takes_device(self._sweep.module) and "device" not in arguments else ""
        case.body.append(f"{case.uses(harness.assert_passed)}(sweep.run(**params{device}))")
        return case

    def _replay(self, failure: Target, names_its_op: bool = False) -> Case:
        result = failure.result
        case = Case(result, imports={"from opsweep.repro import replay"})
        params = _params_source(case, result.params)
        keywords: dict[str, Any] = {"data_seed": result.data_seed or 0, "backend": result.backend}
        keywords |= {"device": failure.device} if failure.device else {}
        strays = result.failure is not None and result.failure.symptom == "out_of_bounds"
        place, apart = [], failure.fatal or strays or bool(failure.earlier)
        alone = names_its_op and not (apart or self._has_fixture)
        if not alone or params == repr(result.params):
            keywords["module"] = self._name
            if not self._folder.path.samefile(bundled_folder()):
                place = [f"sweeps={self._constant(case)}"]
            if apart:
                keywords["timeout"] = self._timeout(failure)
        if failure.earlier:
            pairs = [
                statement("", [_params_source(case, each.vector.params), str(each.data_seed)])
                for each in failure.earlier
            ]
            place.append(
                "\n".join(["after=[", *(textwrap.indent(f"{each},", "    ") for each in pairs), "]"])
            )
        case.body.append(statement("replay", [f"params={params}", *place], keywords))
        return case

    @property
    def _has_fixture(self) -> bool:
        return hasattr(self._sweep.module, "mesh_device_fixture")

    def _timeout(self, failure: Target) -> float:
        return failure.timeout or self._sweep.timeout

    def _constant(self, case: Case) -> str:
        """The sweeps folder: beside the test as it is now, which holds in any clone, or else where it is."""
        folder = self._folder.path
        text = f"SWEEPS = Path({str(folder)!r})"
        if self._beside is not None and folder.parent in (self._beside, *self._beside.parents):
            near = f"Path(__file__).parent / {os.path.relpath(folder, self._beside)!r}"
            text = f"SWEEPS = ({near}).resolve()\nif not SWEEPS.is_dir():\n    {text}"
        case.imports.add("from pathlib import Path")
        case.constants.append(text)
        return "SWEEPS"

    def _load(self, case: Case) -> None:
        from opsweep.repro import harness

        if "." in self._folder.file(self._name).stem:
            raise ImportError("a file with a dot in its name can't be imported by name")
        checkout = self._folder.checkout
        if hides_a_library(checkout, self._folder.file(self._name)):
            raise ImportError("only opsweep's own import finds the module's files")
        paths = [
            f"str((SWEEPS / {os.path.relpath(each, checkout.sweeps)!r}).resolve())" for each in checkout.paths
        ]
        start = f"sweep = {case.uses(harness.load_module)}"
        case.body.append(statement(start, [self._constant(case), repr(self._name), *paths]))

    @staticmethod
    def _include(case: Case, script: Script) -> None:
        case.imports.update(script.imports)
        case.definitions.append(script.definitions)
        case.fixtures += script.fixtures

    def _watch(self, case: Case, failure: Target, script: Script) -> None:
        """From here on a hang ends the case's own process, with a traceback."""
        from opsweep.repro import harness

        if failure.fatal:
            seconds = self._timeout(failure) + script.untimed
            case.uses(harness.run_apart)
            case.apart = seconds + STARTUP_SECONDS
            case.imports.add("import faulthandler")
            case.body.append(f"faulthandler.dump_traceback_later({seconds:g}, exit=True)")


def _params_source(case: Case, params: str) -> str:
    """Stored text stands for the values that only their module, or a missing library, can rebuild."""
    with suppress(OpsweepError):
        arguments, needs = sources(params)
        if "lookup" not in needs:
            case.imports |= {f"import {library}" for library in needs}
            return "\n".join(["{", *(f"    {name!r}: {text}," for name, text in arguments.items()), "}"])
    return repr(params)


def _needs_checks(result: Result, plan: Plan) -> bool:
    """Whether only opsweep's guards, or a later one of its calls, show the failure."""
    if result.failure is None:
        return False
    is_unwatched = result.failure.check == "memory" or (result.failure.check == "inputs" and not plan.kernel)
    return is_unwatched or result.failure.call is not None


def _is_printable(values: Mapping[str, Any]) -> bool:
    """Whether `literal` gives source for each value that needs no library but torch."""
    texts, needs = sources(dumps(dict(values)))
    return needs <= {"torch"} and texts == {name: literal(value) for name, value in values.items()}


def write_cases(folder: SweepFolder, failures: Sequence[Target], beside: Path | None) -> list[Case]:
    """The tests for failures of one module."""
    writer = Writer(folder, failures[0].result.module, beside)
    return [writer.case(failure) for failure in failures]
