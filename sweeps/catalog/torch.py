"""Every op of the catalog on PyTorch. `--backend torch-compile` puts the same vectors to the compiler."""

from ._suites import suites

parameters = suites(
    dtypes=["float32", "bfloat16", "float16", "float64"],
    integers=["int32", "int64", "int16"],
    layouts=["contiguous", "strided"],
)
