"""Sweep modules with a random fault in their kernel, for `planted_rules.py`."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from opsweep import default_suites
from opsweep.defaults.suites import as_axes

FROM_ONE_SUITE, FROM_ALL_SUITES, UNSEEN = 20, 20, 200
AXES = {"mode": [None, "floor", "trunc"], "causal": [False, True]}
DTYPES = ["float32", "bfloat16", "float16"]
Vector = dict[str, Any]
MODULE = """
import torch
parameters = {parameters!r}
calls, cache = [], {{}}
{functions}
def kernel({arguments}, mode, causal):
    {names}
    earlier = calls[:]
    calls.append(a.detach().to("meta"))
    result = reference({doubled}).to(a.dtype)
    if {condition}:
        {symptom}
    return result
"""
SYMPTOMS = [
    "result = result + 9 + result.abs()",
    "result = result * float('nan')",
    "raise RuntimeError('no')",
]
SETTINGS = [
    *("a.dtype == torch.float16", "a.dtype != torch.float32", "a.dtype == torch.bfloat16"),
    *("mode == 'floor'", "mode is not None", "causal", "not causal"),
]
RANGES = [
    *((-1, 1), (-1, 1), (-3, 3), (1, 3), (-6, -2), (-120, 120), (200, 900), (-900, -200)),
    *("special(-1, 1, values=[inf, -inf])", "special(-1, 1, values=[nan])"),
]


def size(random: Random, most: int = 300) -> int:
    aligned = random.choice([4, 8, 16, 32, 64]) * random.randint(1, 4)
    return min(most, random.choice([random.randint(2, 40), random.randint(2, most), aligned, aligned]))


def unary(random: Random) -> Vector:
    lead = [random.randint(1, 3) for _ in range(random.choice([0, 0, 1, 2, 3]))]
    return {"shape": [*lead, size(random, 70), size(random)]}


def valued(random: Random) -> Vector:
    return {"shape": [random.randint(32, 70), max(40, size(random))], "range": random.choice(RANGES)}


def binary(random: Random) -> Vector:
    shapes = [full := [*([2, 3][: random.randint(0, 2)]), size(random, 70), size(random, 130)], list(full)]
    if random.random() < 0.6:
        random.choice(shapes)[random.randrange(len(full))] = 1
    return {"shape": shapes[0], "input_b_shape": shapes[1]}


def matmul(random: Random) -> Vector:
    m, k, n = size(random, 70), size(random), size(random, 70)
    return {"shape": [m, k], "input_b_shape": [k, n]}


def named(random: Random) -> Vector:
    m = size(random, 70)
    return {"M": m, "K": size(random), "N": m if random.random() < 0.3 else size(random, 70)}


def of_a_size(random: Random, name: str, most: int) -> str:
    unit, bound = random.choice([2, 4, 8, 16, 32, 64]), random.randint(most // 6, most // 2)
    return random.choice(
        [f"{name} % {unit}", f"{name} % {unit} == 0", f"{name} > {bound}", f"{name} < {bound}"]
    )


class Family(NamedTuple):
    vector: Callable[[Random], Vector]
    """One that triage never sees."""
    keywords: dict[str, Any]
    """Of `default_suites`."""
    suite: str
    """The one that half of the sweep is taken from."""
    functions: str
    arguments: str
    names: str
    conditions: Callable[[Random], list[str]]
    cause: str = "kernel"


PRODUCT = "def reference(a, b): return a @ b"
INPUTS = """
from opsweep import draw_tensor
def inputs(M, K, N, dtype, range):
    return {"a": draw_tensor([M, K], range, dtype), "b": draw_tensor([K, N], range, dtype)}
"""
FAMILIES = {
    "sizes": Family(
        unary,
        {"shapes": {"a": "... H W"}},
        "shapes",
        "def reference(a): return 2 * a",
        "a",
        "H, W = a.shape[-2:]",
        lambda r: [
            *(of_a_size(r, "W", 300), of_a_size(r, "W", 300), of_a_size(r, "H", 70)),
            *(f"a.dim() >= {r.randint(3, 5)}", "a.dim() == 3", f"a.numel() > {r.choice([1024, 2048, 4096])}"),
            f"a.numel() % {r.choice([8, 128, 1024])}",
        ],
    ),
    "values": Family(
        valued,
        {"shapes": {"a": "... H W"}},
        "values",
        "def reference(a): return 2 * a",
        "a",
        "finite = a[a.isfinite()].double()",
        lambda r: [
            *("a.isinf().any()", "a.isnan().any()", "not a.isfinite().all()"),
            *(f"(finite > {r.randint(20, 90)}).any()", f"(finite < -{r.randint(20, 90)}).any()"),
            *(f"(finite.abs() > {r.randint(20, 90)}).any()", "((finite < -70) & (finite > -91)).any()"),
        ],
    ),
    "broadcasts": Family(
        binary,
        {"shapes": {"a": "...", "b": "..."}, "ranks": [2, 3, 4]},
        "broadcast",
        "def reference(a, b): return a + b",
        "a, b",
        "W = max(a.shape[-1], b.shape[-1])",
        lambda r: [
            *("a.shape != b.shape", "b.numel() < a.numel()", "b.shape[-1] < W", "a.shape[-2] != b.shape[-2]"),
            *("a.shape[:-2] != b.shape[:-2]", "a.dim() == 4"),
        ],
    ),
    "matmul": Family(
        matmul,
        {"shapes": {"a": "M K", "b": "K N"}},
        "shapes",
        PRODUCT,
        "a, b",
        "(M, K), N = a.shape, b.shape[1]",
        lambda r: [
            of_a_size(r, "K", 300),
            of_a_size(r, "K", 300),
            of_a_size(r, "M", 70),
            of_a_size(r, "N", 70),
        ],
    ),
    "named sizes": Family(
        named,
        {"sizes": {"M": range(1, 129), "K": range(1, 513), "N": range(1, 129)}},
        "shapes",
        PRODUCT + INPUTS,
        "a, b",
        "(M, K), N = a.shape, b.shape[1]",
        lambda r: [of_a_size(r, "K", 300), of_a_size(r, "M", 70), of_a_size(r, "N", 70), "M != N", "M > N"],
    ),
}
FAMILIES["order"] = FAMILIES["sizes"]._replace(
    conditions=lambda r: [
        f"any(each.shape[-1] > {r.choice([1, 2, 4])} * W for each in earlier)",
        "cache.setdefault(a.shape, a.dtype) != a.dtype",
        "cache.setdefault(a.dim(), W) != W",
        "cache.setdefault(a.dtype, mode) != mode",
        f"len(earlier) > {r.randint(10, 70)}",
        f"earlier and earlier[-1].shape[-1] % {r.choice([8, 32])} and earlier[-1].shape[-1] != W",
        "a.dtype == torch.float32 and any(each.dtype == torch.float16 for each in earlier)",
    ],
    cause="state",
)
BEYOND_ANY_RULE = "beyond any rule"
FAMILIES[BEYOND_ANY_RULE] = FAMILIES["sizes"]._replace(
    conditions=lambda r: [
        *(f"W % {r.choice([5, 7, 11])} < 2", f"H + W > {r.randint(60, 150)}", "W % 32 and W % 7 != 3"),
        *("W > 2 * H", "W % 8 and (a.flatten()[:1] > -0.8 * a.flatten()[-1:].abs()).any()"),
    ],
)


def default_vectors(family: Family, random: Random) -> list[Vector]:
    suites = {
        name: [dict(zip(keys.split(","), row, strict=True)) for keys, rows in axes.items() for row in rows]
        for name, axes in default_suites(dtypes=DTYPES, **family.keywords, **AXES).items()
    }
    some = random.sample(suites[family.suite], FROM_ONE_SUITE)
    rest = [each for vectors in suites.values() for each in vectors if each not in some]
    return some + random.sample(rest, FROM_ALL_SUITES)


def unseen_vectors(family: Family, random: Random, usual: Vector) -> list[Vector]:
    plain = {name: (-3, 3) for name in usual if name.endswith("range")}
    plain |= {name: "contiguous" for name in usual if name.endswith("layout")}
    settings = {"dtype": DTYPES, **AXES}
    return [
        usual | plain | family.vector(random) | {name: random.choice(each) for name, each in settings.items()}
        for _ in range(UNSEEN)
    ]


def source(family: Family, random: Random) -> tuple[str, str]:
    """A fault's condition, and a module that has the fault, with the suites `swept` and `unseen`."""
    main, other = random.sample(family.conditions(random), 2)
    setting = random.choice(SETTINGS)
    forms = [main, main, f"({main}) and {setting}", f"({main}) and {setting}"]
    if family.suite != "values" and family.cause != "state":
        forms += [f"({main}) and ({other})", f"({main}) or ({setting} and mode == 'trunc')"]
    swept = default_vectors(family, random)
    suites = {"swept": swept, "unseen": unseen_vectors(family, random, swept[0])}
    condition = random.choice(forms)
    return condition, MODULE.format(
        parameters={name: as_axes(vectors) for name, vectors in suites.items()},
        condition=condition,
        symptom=random.choice(SYMPTOMS[::2] if family.suite == "values" else SYMPTOMS),
        doubled=", ".join(f"{each}.double()" for each in family.arguments.split(", ")),
        **{name: getattr(family, name) for name in ("functions", "arguments", "names")},
    )
