"""A catalog op's function as text, for repros and new sweep modules."""

import ast
import inspect
from functools import cache
from pathlib import Path

from opsweep.ops.op import Op
from opsweep.values.source import literal


@cache
def _lambdas(file: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(node, ast.Lambda)]


def expression(op: Op) -> str:
    assert op.expression is not None
    code, names = op.expression.__code__, list(inspect.signature(op.expression).parameters)
    return next(
        ast.unparse(node.body)
        for node in _lambdas(code.co_filename)
        if node.lineno == code.co_firstlineno and [each.arg for each in node.args.args] == names
    )


def function_name(op: Op) -> str:
    """What a repro calls the op, so that it can hold several."""
    return f"{op.name}_scalar_op" if op.is_scalar_form else f"{op.name}_op"


def imports(op: Op) -> list[str]:
    names = {node.id for node in ast.walk(ast.parse(expression(op))) if isinstance(node, ast.Name)}
    return ["import torch", "import torch.nn.functional as F"] if "F" in names else ["import torch"]


def definition(op: Op, name: str, decorator: str = "") -> str:
    """Source for `op.function` under that name. `decorator` goes on the forward expression."""
    tensors = [each.removeprefix("input_") for each in op.prefixes]
    keywords = [f"{keyword}={literal(default)}" for keyword, default in op.keywords.items()]
    header = f"def {name}({', '.join([*tensors, *keywords])}):\n"
    if op.forward is None:
        second = "    b = scalar\n" if op.is_scalar_form else ""
        return f"{decorator}\n{header}{second}    return {expression(op)}\n".lstrip()
    varied = [tensor for tensor, each in zip(tensors, op.operands, strict=True) if each.role == "value"]
    leaves = "".join(f"    {each} = {each}.detach().requires_grad_()\n" for each in varied)
    forward = f"{name}_forward({', '.join([*tensors[1:], *op.keywords])})"
    gradients = f"    return torch.autograd.grad({forward}, [{', '.join(varied)}], grad)\n"
    return f"{definition(op.forward, f'{name}_forward', decorator)}\n\n{header}{leaves}{gradients}"
