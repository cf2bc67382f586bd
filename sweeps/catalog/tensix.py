"""Every op of the catalog on the `tensix` model."""

from ._suites import suites

backend = "tensix"
parameters = suites(dtypes=["float32", "bfloat16"], integers=["int32"], layouts=["tile", "row_major"])
