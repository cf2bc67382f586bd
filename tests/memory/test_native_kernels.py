"""Real Triton, C++ and compiled kernels under the guards, from the command line to a repro."""

import shutil
import subprocess
from importlib.util import find_spec

import torch
from torch.utils import cpp_extension

from support import require

SUITES = """
parameters = {
    bug: {"op": ["neg"], "shape": [[5, 33]], "dtype": ["float32"], "bug": [bug]}
    for bug in ("none", "too_far", "too_short")
}
"""


def verdicts(project):
    project("run", "--workers", "1", status=1)
    return {each["suite"]: (each["kind"], each["message"]) for each in project.json("query", "detail")}


def test_triton_under_its_interpreter(project):
    require(find_spec("triton"), "triton")
    project.env["TRITON_INTERPRET"] = "1"
    source = """
import torch
import triton
import triton.language as tl

@triton.jit
def negate(x, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, -tl.load(x + at, at < size), at < size)

def kernel(x, bug):
    out = torch.empty_like(x)
    blocks = x.numel() // 64 if bug == "too_short" else triton.cdiv(x.numel(), 64)
    negate[(blocks,)](x, out, 64 * blocks if bug == "too_far" else x.numel(), 64)
    return out
"""
    project.sweep("negate", source + SUITES)
    assert verdicts(project) == {
        "none": (None, ""),
        "too_far": ("memory", "wrote 27 elements past its output"),
        "too_short": ("memory", "left 37 elements unwritten, of 165 in its output"),
    }
    project("repro", "-o", "test_bugs.py")
    report = project.pytest("test_bugs.py", status=1).stdout
    assert "2 failed" in report and "AssertionError: wrote 27 elements past" in report
    project.sweep("negate", source.replace("bug ==", "None ==") + SUITES)
    project.pytest("test_bugs.py")


def test_cpp_on_torchs_allocator(project):
    require(shutil.which("g++"), "g++")
    source = project.write(
        "negate.cpp",
        """
        #include <ATen/ops/empty.h>
        #include <torch/library.h>

        at::Tensor negate(const at::Tensor& x, int64_t count) {
            at::Tensor out = at::empty(x.sizes(), x.options());
            for (int64_t i = 0; i < count; i++) out.data_ptr<float>()[i] = -x.data_ptr<float>()[i];
            return out;
        }
        TORCH_LIBRARY(mine, m) { m.def("negate", negate); }
        """,
    )
    flags = [f"-I{each}" for each in cpp_extension.include_paths()]
    flags += [f"-L{each}" for each in cpp_extension.library_paths()]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", "-lc10", "-ltorch_cpu"]
    library = source.with_suffix(".so")
    subprocess.run(["g++", "-std=c++20", "-shared", "-fPIC", source, "-o", library, *flags], check=True)
    kernel = f"""
import torch
torch.ops.load_library({str(library)!r})

def kernel(x, bug):
    return torch.ops.mine.negate(x, x.numel() + dict(none=0, too_far=1, too_short=-1)[bug])
"""
    project.sweep("negate", kernel + SUITES)
    assert verdicts(project) == {
        "none": (None, ""),
        "too_far": ("memory", "wrote 1 element past its output"),
        "too_short": ("memory", "left 1 element unwritten, of 165 in its output"),
    }


def test_a_kernel_that_torch_compiles(project):
    require(shutil.which("g++"), "g++")
    project.env["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    source = """
import ctypes
import torch

negate = torch.compile(lambda x: -x, fullgraph=True)

def kernel(x, bug):
    out = negate(x)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    if bug == "too_far":
        ctypes.memset(out.data_ptr() + out.nbytes, 0, 8)
    return out
"""
    project.sweep("negate", source + SUITES)
    found = verdicts(project)
    assert (found["none"], found["too_far"]) == ((None, ""), ("memory", "wrote 2 elements past its output"))
