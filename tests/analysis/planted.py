"""Made-up results, for analyses that need no kernel."""

from itertools import product

from opsweep.model import Result
from opsweep.store.upgrade import failure_in
from opsweep.values import dumps, vector_id

_STATUS = {None: "PASS", "crash": "FAIL_CRASH_HANG", "timeout": "FAIL_CRASH_HANG", "invalid": "NOT_RUN"}
_STATUS |= {"unsupported": "NOT_RUN", "infrastructure": "NOT_RUN", "module": "NOT_RUN"}


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def result(params, kind=None, message="0.5", **fields):
    """A pass, or with a kind, what that kind usually is. Unless it is given, the record fits the message."""
    text = dumps(params)
    usual = {"run_id": "r", "repeat": 0, "module": "m.op", "suite": "s", "tag": "t", "backend": "torch"}
    usual |= {
        "arch": "cpu",
        "status": _STATUS.get(kind, "FAIL_ASSERT_EXCEPTION"),
        "data_seed": 1,
        "time": 1.0,
    }
    fields = usual | {"kind": kind, "message": message if kind else "", "params": text} | fields
    fields.setdefault("failure", failure_in(kind, message))
    return Result(vector_id=vector_id(fields["module"], fields["suite"], text), **fields)


def failing_where(vectors, rule, kind="mismatch", message="0.5", **fields):
    return [result(each, kind if rule(each) else None, message, **fields) for each in vectors]
