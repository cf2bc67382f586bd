"""Every op of the catalog on PyTorch. `--backend torch-compile` puts the same vectors to the compiler."""

from itertools import product

from ._suites import suites

parameters = suites(
    dtypes=["float32", "bfloat16", "float16", "float64"],
    integers=["int32", "int64", "int16"],
    layouts=["contiguous", "strided"],
)

# PyTorch's 16-bit erf is off near zero, which a few seeds reach. vectors/torch.jsonl pins it.
FAULTY = [("erf", "bfloat16"), ("erf", "float16")]
unary = parameters["unary"]
pairs = list(product(unary.pop("op"), unary.pop("dtype")))
parameters["unary"] = {"op,dtype": [each for each in pairs if each not in FAULTY], **unary}
parameters["xfail_erf"] = {"op,dtype": FAULTY, **unary}
