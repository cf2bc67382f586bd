import math
import os
import platform
import pty
import signal
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch

import opsweep
from opsweep.analysis.accuracy import accuracy
from opsweep.analysis.subject import Subject
from opsweep.comparison import elementwise_errors
from opsweep.errors import OpsweepError
from opsweep.modules import load_sweep
from support import wait_for

INF = math.inf
# Each result is a function of its input alone, and goes wrong in every way that there is.
ERRATIC = """
    import torch
    parameters = {{"s": {{"shape": [[4]]}}}}

    def reference({names}):
        return {expression}

    def kernel({names}):
        exact = reference(*(each.double() for each in [{names}]))
        dice = sum(each.float().view(torch.int32).long() * k for each, k in zip([{names}], (7, 13))) % 1009
        result = exact * (1 + (dice % 5 - 2) * {slip} * (dice < 300))
        for face, value in ((1, torch.nan), (2, torch.inf), (3, 1.0)):
            result = torch.where(dice == face, value * {wild}, result) if {wild} else result
        return result.to(a.dtype)
"""
LIBM = """
    import ctypes
    import torch
    parameters = {{"s": {{"op": ["{0}"]}}}}
    function = ctypes.CDLL("libm.so.6").{0}f
    function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float

    def kernel(a):
        return a.apply_(function)
"""


def own(lab, text, name="own", **subject):
    lab.project.sweep(name, text)
    return Subject(module=name, folder=lab.folder, **subject)


def one_liner(lab, kernel, reference="a", names="a", **subject):
    lines = ["import os, time, torch", "parameters = {'s': {'shape': [[4]]}}"]
    lines += [f"kernel = lambda {names}: {kernel}", f"reference = lambda {names}: {reference}"]
    return own(lab, "\n".join(lines), **subject)


def every(dtype, low=None, high=None):
    """In rising order, with the NaNs last."""
    kind = getattr(torch, dtype)
    if dtype == "float32":
        ends = torch.tensor([low, high]).view(torch.int32).tolist()
        bits = torch.arange(min(ends), max(ends) + 1, dtype=torch.int32)
    else:
        signed = {1: torch.int8, 2: torch.int16}[kind.itemsize]
        bits = torch.arange(torch.iinfo(signed).min, torch.iinfo(signed).max + 1).to(signed)
    values, order = bits.view(kind).double().sort(stable=True)
    return bits[order if low is None else order[(low <= values) & (values <= high)]].view(kind)


def check_plainly(found, inputs, want, got, dtype, rounding="host"):
    """`inputs` has one array for each dimension of the results."""
    errors = elementwise_errors(want, got, dtype, rounding)
    want, got, ulps = want.numpy(), got.double().numpy(), errors.ulps
    inputs = [each.double().numpy() for each in inputs]
    finite = np.isfinite(want) & np.isfinite(got) & np.isfinite(errors.floor)
    saturated = (
        finite & (got == errors.floor) & (ulps > 0.5) & (abs(got) == torch.finfo(getattr(torch, dtype)).max)
    )
    finite, ulps = finite & ~saturated, np.where(saturated, 0, ulps)
    wrong, nan = np.isinf(ulps), np.isnan(got) | np.isnan(errors.floor) | np.isnan(want)
    signed = (got[finite] - want[finite]) / errors.step[finite]
    assert (found.values, found.worst_ulp) == (ulps.size, ulps.max())
    assert (found.wrong_nans, found.wrong_infinities) == ((wrong & nan).sum(), (wrong & ~nan).sum())
    assert found.misrounded == ((got != errors.floor) & (ulps != 0)).sum()
    means = [abs(signed).mean(), signed.mean(), np.where(want[finite] < 0, -signed, signed).mean()]
    near = pytest.approx(means, rel=1e-9, abs=1e-9 * means[0])
    assert [found.mean_ulp, found.bias, found.magnitude_bias] == near

    reversals = 0
    for axis, values in enumerate(inputs):
        with np.errstate(invalid="ignore"):
            steps = [
                np.sign(np.diff(each.compress(~np.isnan(values), axis), axis=axis)) for each in (want, got)
            ]
        reversals += (steps[0] * steps[1] < 0).sum()
    assert found.reversals == reversals

    def place(sample):
        values = sample if isinstance(sample, tuple) else (sample,)
        return tuple(
            list(map(float.hex, each)).index(x.hex()) for each, x in zip(inputs, values, strict=True)
        )

    assert found.worst[0].ulp == ulps[~wrong].max()
    assert bool(found.wrong) == wrong.any()
    for sample in (*found.worst, *found.wrong, *found.specials):
        if not np.isnan(sample.input).any():
            at = place(sample.input)
            np.testing.assert_equal((sample.got, sample.expected, sample.ulp), (got[at], want[at], ulps[at]))
    if reversals:
        first = found.first_reversal
        start, end = map(place, first.inputs)
        assert sorted(np.subtract(end, start))[-1] == sum(end) - sum(start) == 1
        assert (first.got, first.expected) == ((got[start], got[end]), (want[start], want[end]))
        assert (got[end] > got[start]) != (want[end] > want[start])
    assert sum(band.values for band in found.bands) == ulps[np.isfinite(inputs[0])].size
    for band in found.bands:
        assert band.worst_ulp == ulps[place(band.worst_input)]
        if band.low and band.high:  # The two zeros may lie in different bands.
            assert band.worst_ulp == ulps[(band.low <= inputs[0]) & (inputs[0] <= band.high)].max()


@pytest.mark.parametrize("wild", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "expression", "between"),
    [
        *((dtype, "a.exp() - 1", ()) for dtype in ("float8_e4m3fn", "float8_e5m2fnuz", "float16")),
        ("bfloat16", "a.log()", ()),
        ("float32", "a.exp()", ((86, 90),)),
        ("float32", "a.exp()", ((-90, -86),)),
        ("float32", "a / 3", ((1e-39, 2e-39),)),
        *((dtype, "a / b", ()) for dtype in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2")),
        ("bfloat16", "a * b", ((1e20, 1.1e20), (-INF, INF))),
        ("float16", "a - b", ((-INF, INF), (3, 3.02))),
        ("float32", "a * b", ((1, 1.01), (3, 3.000001))),
    ],
)
def test_the_figures_are_those_of_a_plain_count(lab, dtype, expression, between, wild):
    names = ["a", "b"] if "b" in expression else ["a"]
    slip = torch.finfo(getattr(torch, dtype)).eps
    subject = own(lab, ERRATIC.format(names=", ".join(names), expression=expression, slip=slip, wild=wild))
    found = accuracy(lab.template, subject, dtype, between=between, workers=2)

    module = load_sweep(lab.folder, "own").module
    ends = torch.tensor(between).to(getattr(torch, dtype)).float().tolist() or [() for _ in names]
    inputs = [every(dtype, *each) for each in ends]
    grid = [each.contiguous() for each in torch.meshgrid(*inputs, indexing="ij")]
    check_plainly(
        found, inputs, module.reference(*(each.double() for each in grid)), module.kernel(*grid), dtype
    )


def test_a_devices_rounding_sets_what_is_right(warm_template):
    inputs = every("bfloat16", -100, 100)
    want = inputs.double().exp()
    found = accuracy(warm_template, Subject("exp", "tensix"), between=((-100, 100),))
    check_plainly(found, [inputs], want, opsweep.quantize(want, "bfloat16", "device"), "bfloat16", "device")
    assert (found.misrounded, found.worst_ulp > 100) == (0, True)  # It flushes subnormal results.


def test_a_block_format_as_output(warm_template):
    subject = Subject("neg", "tensix", params={"output_dtype": "bfloat8_b"})
    found = accuracy(warm_template, subject, between=((0.3, 300),))
    assert (found.misrounded, 0.5 <= found.worst_ulp <= 1) == (0, True)


@pytest.mark.parametrize(
    ("names", "dtype", "between", "steps"),
    [
        ("a", "float32", ((1, 2),), 2**23),
        ("a, b", "bfloat16", ((1, 2), (1, 2.0**64)), 128 * 8193),
    ],
)
def test_every_step_is_checked_across_chunks_and_workers(lab, names, dtype, between, steps):
    found = accuracy(lab.template, one_liner(lab, "-a", names=names), dtype, between=between, workers=2)
    assert found.reversals == steps


def test_a_lone_reversal_at_the_start_of_a_batch(lab):
    subject = one_liner(lab, "torch.where(a == 1.5, 1.25, a)")
    found = accuracy(lab.template, subject, "float32", between=((1, 2),), workers=2)
    assert (found.reversals, found.first_reversal.inputs) == (1, (1.5 - 2**-23, 1.5))
    assert [(each.input, each.got, each.ulp) for each in found.worst] == [(1.5, 1.25, 2**21)]


def test_the_ends_of_float32(lab):
    subject = one_liner(lab, "a.clamp(-1e38, 3.4028233e38)")
    top = accuracy(lab.template, subject, "float32", between=((3.4e38, INF),))
    assert (top.wrong_infinities, top.misrounded, top.worst[0].ulp, top.wrong[0].input) == (1, 2, 1, INF)
    assert [each.name for each in top.specials] == ["+max", "+inf"]
    middle = accuracy(lab.template, subject, "float32", between=((-1e-45, 1e-45),))
    assert (middle.values, middle.worst_ulp, middle.bands[0].note) == (4, 0, "subnormal input")


@pytest.mark.parametrize(
    ("result", "wrong"), [("-torch.inf", 0), ("torch.inf", 2**20 + 1), ("-3e38", 2**20 + 1)]
)
def test_a_stretch_that_overflows(lab, result, wrong):
    subject = one_liner(lab, f"torch.full_like(a, {result})", "a * -3e38")
    found = accuracy(lab.template, subject, "float32", between=((4, 4.5),))
    assert (found.wrong_infinities, found.misrounded, found.bands[0].note) == (wrong, wrong, "infinite")


def test_a_result_that_turns_malformed_is_refused(lab):
    subject = one_liner(lab, "a.half() if (a == 1.26).any() else a")
    with pytest.raises(OpsweepError, match=r"malformed.*float16"):
        accuracy(lab.template, subject, "float32", between=((1, 2),), workers=1)


def test_truncation_shows_as_a_bias_in_magnitude(lab):
    subject = one_liner(
        lab, "((a.float() * 0.7071).view(torch.int32) & -65536).view(torch.float32).bfloat16()", "a * 0.7071"
    )
    found = accuracy(lab.template, subject, between=((-1000, 1000),))
    assert (found.bias, found.magnitude_bias) == pytest.approx((0, -0.5), abs=0.06)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the bounds are those of glibc's functions")
@pytest.mark.parametrize(
    ("op", "near", "published"),
    [("exp", -0.007055, "0.502"), ("log", 1.023453, "0.818"), ("sin", 0.523482, "0.5607")],
)
def test_glibc_reaches_arms_published_bounds(lab, op, near, published):
    between = tuple(sorted([near * 0.9999, near * 1.0001]))
    found = accuracy(lab.template, own(lab, LIBM.format(op)), "float32", between=(between,))
    assert f"{found.worst_ulp:.{len(published) - 2}f}" == published


def test_kernels_that_write_or_give_several_outputs(lab):
    writes = "parameters = {'s': {'op': ['neg']}}\ndef kernel(a, out): out.copy_(-a)"
    assert accuracy(lab.template, own(lab, writes), "float32", between=((1, 1.1),)).worst_ulp == 0
    subject = one_liner(lab, "(a, 2 * a)", "(a, a.float())")
    first, second = (accuracy(lab.template, subject, between=((1, 1),), output=at) for at in (0, 1))
    assert (first.worst_ulp, second.worst_ulp, second.outputs, second.reference_dtype) == (
        0,
        128,
        2,
        "float32",
    )


def test_accuracy_shows_where_a_kernel_is_off(lab):
    found = accuracy(lab.template, Subject(module="exp", folder=lab.folder))
    assert sum(band.values for band in found.bands) == len(found.inputs) == 2**16 - 2**8
    off = [band for band in found.bands if band.worst_ulp > 0.51]
    assert [(band.low, band.high) for band in off] == [(-7.96875, -4), (89, pytest.approx(3.39e38, rel=0.01))]
    assert (3 < off[0].worst_ulp < 7, off[0].rounded, off[1].worst_ulp) == (True, 0, math.inf)
    assert [each.name for each in found.specials if each.ulp > 1] == ["+max", "+inf"]


def test_accuracy_agrees_with_numpy(warm_template):
    found = accuracy(warm_template, Subject("sqrt"), "float16")
    positive = found.inputs[found.inputs > 0]
    exact = np.sqrt(positive)
    step = np.spacing((2.0 ** np.floor(np.log2(exact))).astype(np.float16))
    assert np.allclose(found.ulps[found.inputs > 0], abs(exact.astype(np.float16) - exact) / step)
    assert (found.bands[0].note, found.worst_ulp <= 0.5) == ("NaN", True)


def test_accuracy_plots_and_gates(lab):
    done = lab.project("accuracy", "--module-name", "exp", "--plot", "out/exp.svg", "--ulp", 1, status=1)
    assert "exp in bfloat16 on torch: at worst inf ULP" in done.stdout
    assert "wrong NaN or infinity" in (lab.project.root / "out/exp.svg").read_text()


def test_the_worst_inputs_become_vectors(lab):
    project = lab.project
    for _ in range(2):
        (found,) = project.json("accuracy", "--module-name", "exp", "--pin", "worst.jsonl", "--worst", 1)
    assert len((project.root / "worst.jsonl").read_text().splitlines()) == 2
    project("run", "--vectors", "worst.jsonl", status=1)
    failures = project.json("query", "failures")
    assert {float(each["ulp"]) for each in failures} == {found["worst"][0]["ulp"], INF}
    assert project.json("explain", "--vector-id", failures[0]["vector_id"])["cause"] == "kernel"
    project("repro", "-o", "test_worst.py")
    assert "2 failed" in project.pytest("test_worst.py", status=1).stdout


def test_a_catalog_ops_vectors_need_no_module(lab):
    project, words = lab.project, ["div_bw", "--output", 1, "--between", "0,0x1p-133", "--between", "3,3.1"]
    (found,) = project.json("accuracy", *words, "--ulp", 0, "--pin", "worst.jsonl", status=1)
    project("run", "--vectors", "worst.jsonl", status=1)
    (failure,) = project.json("query", "failures")
    assert (failure["module"], failure["params"]["ulp"]) == ("every_input.div_bw", 0)
    pinned = [failure["params"][f"input_{name}_range"][0] for name in "ab"]
    assert pinned == found["worst"][0]["input"]
    project("repro", "-o", "test_worst.py")
    assert "1 failed" in project.pytest("test_worst.py", status=1).stdout


def test_vectors_keep_zeros_and_infinities(lab, monkeypatch):
    monkeypatch.chdir(lab.project.root)
    one_liner(lab, "torch.where((a == -torch.inf) | (a == 0) & a.signbit(), torch.nan, a)")
    (found,) = opsweep.accuracy(module="own", pin="worst.jsonl")
    assert [str(each.input) for each in found.wrong] == ["-inf", "-0.0"]
    assert opsweep.run(vectors="worst.jsonl").totals["failed"] == 2


@pytest.mark.parametrize(
    ("action", "said"),
    [
        ("os.abort()", "died of SIGABRT"),
        ("time.sleep(600)", "took more than 3 s"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_failure_names_the_inputs(lab, action, said):
    subject = one_liner(lab, f"{action} if (a == 1.26).any() else a")
    with pytest.raises(
        OpsweepError, match=f"own .*{said}(.|\\n)*in the op, on inputs from 1.25 to 1.28124988;"
    ):
        accuracy(lab.template, subject, "float32", between=((1, 2),), workers=2, timeout=3)
    assert accuracy(lab.template, subject, "float32", between=((1.25, 1.2599),)).worst_ulp == 0


def test_ctrl_c_on_a_terminal(lab):
    one_liner(lab, "(open('stuck', 'w'), time.sleep(600)) if (a == 1.26).any() else a")
    lab.project.env = {"TERM": "xterm"}
    screen, terminal = pty.openpty()
    words = "accuracy", "--module-name", "own", "--dtype", "float32", "--between", "1,2", "--workers", 2
    process = lab.project.start(*words, stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"97%" not in shown and b" 94%" not in shown:
        shown += os.read(screen, 4096)
    wait_for((lab.project.root / "stuck").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    with suppress(OSError), open(screen, "rb", buffering=0) as rest:
        while more := rest.read(4096):
            shown += more
    assert lab.project.finish(process, 130).stdout == ""
    assert b"of 8,388,609 inputs; in the op, on inputs from 1.25 to 1.28124988" in shown
    assert len(family) == 3 and not psutil.wait_procs(family, 30)[1]


def test_each_device_gets_a_worker(lab):
    lab.project.write(
        "cards.py",
        """
        import contextlib, pathlib
        from opsweep.backends import Backend

        class Cards(Backend):
            name = description = "cards"
            def devices(self): return [self.options.device] if self.options.device else ["left", "right"]
            @contextlib.contextmanager
            def open(self):
                yield self.options.device
                pathlib.Path(f"closed-{self.options.device}").touch()
            def execute(self, call, device): return [-call.operands[0].stored]
        """,
    )
    lab.project.write("cards-1.dist-info/METADATA", "Name: cards\nVersion: 1\n")
    lab.project.write("cards-1.dist-info/entry_points.txt", "[opsweep.backends]\ncards = cards:Cards\n")
    words = "accuracy", "neg", "--backend", "cards", "--dtype", "float32", "--between", "1,256"
    assert lab.project.json(*words)[0]["worst_ulp"] == 0
    assert sorted(each.name for each in lab.project.root.glob("closed-*")) == ["closed-left", "closed-right"]
    assert "only 2 device(s)" in lab.project.error(*words, "--workers", 3)


@pytest.mark.parametrize(
    ("subject", "asked", "said"),
    [
        (Subject("epx"), {}, "did you mean 'exp'"),
        (Subject("lerp"), {}, "of one or two inputs"),
        (Subject("softmax"), {}, "elementwise"),
        (Subject("where"), {}, "mask"),
        (Subject("isnan"), {}, "has no ULP"),
        (Subject("exp"), {"dtype": "float64"}, "takes float32, float16"),
        (Subject("add"), {"dtype": "float32"}, "too many pairs"),
        (Subject("exp"), {"between": ((0, 1), (0, 1))}, "--between gives 2"),
        (Subject("exp"), {"output": 1}, "has 1 output"),
        (Subject("add", params={"input_b_dtype": "float16"}), {}, "input_b can't be float16"),
        (Subject(), {}, "name an op"),
        (Subject("gelu", params={"aproximate": "tanh"}), {}, "did you mean 'approximate'"),
    ],
)
def test_bad_input(warm_template, subject, asked, said):
    with pytest.raises(OpsweepError, match=said):
        accuracy(warm_template, subject, **asked)


@pytest.mark.parametrize("between", ["1", "2,1", "nan,1", "a,b"])
def test_bad_intervals(project, between):
    assert between.split(",")[0] in project.error("accuracy", "exp", "--between", between)


def test_modules_that_cant_be_measured(lab):
    with pytest.raises(OpsweepError, match="has its own `run`"):
        accuracy(lab.template, Subject(module="reduce", folder=lab.folder))
    with pytest.raises(OpsweepError, match="isn't elementwise"):
        accuracy(lab.template, one_liner(lab, "a.sum(0)", "a.sum(0)"))
    with pytest.raises(OpsweepError, match="isn't elementwise"):
        accuracy(lab.template, one_liner(lab, "a.softmax(-1)", "a.softmax(-1)"))
