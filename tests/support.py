"""A scratch project, driven through the real command line as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def require(present, what):
    """A missing real component fails in CI, and skips elsewhere."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing; run scripts/setup --dev")


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.02)
    return value


@dataclass
class Project:
    root: Path
    env: dict = field(default_factory=dict)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def sweep(self, module, text):
        return self.write(f"sweeps/{module.replace('.', '/')}.py", text)

    def python(self, *args, **options):
        """Start Python in the project, with none of the developer's opsweep settings."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("OPSWEEP_")}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, *map(str, args)]
        return subprocess.Popen(command, cwd=self.root, env=env | self.env, text=True, **pipes | options)

    def start(self, *args, **options):
        return self.python("-m", "opsweep", *args, **options)

    def finish(self, process, status=0):
        """Wait for a process. `status` is the exit status that it must have; None takes any."""
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def __call__(self, *args, status=0):
        return self.finish(self.start(*args), status)

    def json(self, *args, status=0):
        return json.loads(self(*args, "--format", "json", status=status).stdout)

    def error(self, *args, status=2):
        """The message of a command that must be refused without a traceback."""
        message = self(*args, status=status).stderr
        assert "Traceback" not in message
        return message

    def pytest(self, *args, status=0):
        return self.finish(self.python("-m", "pytest", "-q", "-p", "no:cacheprovider", *args), status)
