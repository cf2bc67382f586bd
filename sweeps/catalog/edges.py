"""Every op of the catalog on a share of its default sweep. Ops of one form take turns to cover it.

The values at the ends of the formats are in `catalog.extremes`. The `xfail` suites have the ops that PyTorch
gets wrong on some of the rest. vectors/torch.jsonl pins such faults.
"""

from collections import defaultdict

from opsweep.defaults.suites import Design, as_axes
from opsweep.ops import CATALOG

from .extremes import BY_CPU, BY_SEED, FAULTY

SHARE = 32
FAR = {"billions", "thresholds", "minute", "huge", "largest", "subnormal"}
NON_FINITE = {"masked", "all_masked", "infinite", "nan"}
KNOWN = f"{FAULTY['wide']} {BY_CPU['wide']} {BY_SEED['wide']} erf gcd lcm polyval softsign_bw"
XFAIL = {
    "values": {word.partition(":")[0] for word in KNOWN.split()},
    "shapes": {"erf", "prod", "cumprod"},
    "layouts": {"erf"},
    "broadcast": {"matmul_bw"},
}

cases, suites = {}, defaultdict(list)
for turn, op in enumerate(CATALOG.values()):
    dtypes = ["int32"] if op.takes == "integer" else ["float32", "bfloat16"]
    design = Design(op.name, dtypes=dtypes)
    form = op.shapes, op.elementwise, op.broadcasts, len(design.names), dtypes[0]
    if form not in cases:
        cases[form] = {
            "shapes": design.shape_cases(),
            "broadcast": design.broadcast_cases(),
            "layouts": design.layout_cases(),
            "values": [each for each in design.value_cases() if each.edge not in FAR | NON_FINITE],
        }
    for name, all_cases in cases[form].items():
        suite = f"xfail_{name}" if op.name in XFAIL.get(name, ()) else name
        suites[suite] += design.vectors(all_cases[turn % SHARE :: SHARE])

# An axis that an op lacks is left unstated.
parameters = {}
for name, vectors in suites.items():
    axes = list(dict.fromkeys(axis for each in vectors for axis in each))
    parameters[name] = as_axes([{axis: each.get(axis) for axis in axes} for each in vectors])
