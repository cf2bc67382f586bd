import json
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support import ROOT


def check(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_bundled_sweep_outside_the_checkout(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        check(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(requirement) as wheel:
            assert all(name.startswith("opsweep") for name in wheel.namelist())
    check(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    # It borrows the libraries, but not the checkout: a borrowed folder's own .pth files aren't read.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    check(python, "-m", "pip", "install", *flags, requirement, cwd=tmp_path)
    assert check(python, "-c", "import opsweep; print(opsweep.__file__)", cwd=tmp_path).startswith(
        str(packages)
    )

    opsweep = tmp_path / "env/bin/opsweep"
    summary = check(opsweep, "run", "--module-name", "quickstart", "--format", "json", cwd=tmp_path)
    assert sum(each["passed"] for each in json.loads(summary)) > 0
    check(opsweep, "report", "-o", "report.html", cwd=tmp_path)
