"""Whether a failure follows its data, or comes and goes on the same data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from opsweep.analysis.triage.faults import Fault
from opsweep.model import Result
from opsweep.values import plain

FLAKY, DATA_DEPENDENT, EVERY_SEED = "flaky", "data-dependent", "every seed"
_WORDS = {
    FLAKY: "failed and passed with the same seed",
    DATA_DEPENDENT: "failed with some seeds and passed with others",
    EVERY_SEED: "failed with every seed",
}
_NOTICEABLE = 0.2
"""The share of a group's vectors that gives it their name. One flaky vector doesn't make a fault flaky."""


def repeatability(faults: Sequence[Fault]) -> tuple[str, str]:
    """A word for it and the evidence; both empty if no vector ran twice in one run."""
    seen = Counter[str]()
    for fault in faults:
        evidence = fault.evidence
        if len(evidence.case_of) == len(evidence.case_weights):
            continue
        # Between two runs the kernel may have changed, so only results of one run are compared.
        together: dict[tuple[int, str], list[Result]] = {}
        for at in np.flatnonzero(np.isin(evidence.case_of, fault.failing)).tolist():
            result = evidence.results[at]
            together.setdefault((evidence.case_of[at], result.run_id), []).append(result)
        seen.update(filter(None, map(_of_vector, together.values())))
    total = seen.total()
    if not total:
        return "", ""
    word = next(each for each in _WORDS if seen[each] >= _NOTICEABLE * total)
    counts = [f"{seen[each]:,} {text}" for each, text in _WORDS.items() if seen[each]]
    return word, f"of {total:,} {'vector' if total == 1 else 'vectors'} run again, {'; '.join(counts)}"


def _of_vector(results: list[Result]) -> str:
    failed = {each.data_seed for each in results if each.failed}
    passed = {each.data_seed for each in results if not each.failed}
    reruns = [plain(each.extra).get("reruns") for each in results if each.failed and each.extra]
    if failed & passed or any(each and each["failed"] < each["runs"] for each in reruns):
        return FLAKY
    return "" if not failed else DATA_DEPENDENT if passed else EVERY_SEED if len(failed) > 1 else ""
