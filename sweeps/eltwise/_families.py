"""Suites that several ops share, since the same format fault shows in each."""

from opsweep import nonzero, shapes

WHOLE_TILES = shapes([1, 1, 32, 32], [2, 4, 256, 256], step=[1, 1, 32, 32], samples=4)
WHOLE_BLOCKS = [[32, 16], [32, 32], [3, 50, 48], [7, 112]]
RAGGED = [[32, 7], [32, 20], [3, 50, 41], [7, 100]]
DTYPES = ["bfloat16", "bfloat8_b"]


def exponential(op):
    """tt-metal issue 6391: the op passes on [-10, 10] and fails on [-100, 100].

    Near 100, bfloat8_b holds only whole numbers, so the stored input is off by up to a half.
    """
    as_reported = {"op": [op], "shape": [[1, 1, 512, 512]], "pcc": [0.99], "reference": ["source"]}
    narrow, wide = [(-10, 10)], [(-88, 88), (-100, 100)]
    return {
        "nightly": as_reported | {"dtype": ["bfloat8_b"], "range": narrow},
        "stored_inputs": as_reported | {"dtype": DTYPES, "range": narrow + wide, "reference": ["stored"]},
        "xfail": as_reported | {"dtype": ["bfloat8_b"], "range": wide},
    }


def away_from_zero(op):
    """tt-metal issues 16304 to 16306 and 51831: zeros come out for some shapes, with no zero input.

    The op also runs on the tile's zero padding, and its infinity there wipes out the block.
    """
    inputs = {"op": [op], "range": [nonzero(1, 3)], "pcc": [0.999]}
    if op.endswith("_bw"):
        inputs["grad_range"] = [nonzero(-3, 3)]
    passing = [(shape, dtype) for shape in WHOLE_BLOCKS for dtype in DTYPES]
    return {
        "nightly": inputs | {"shape,dtype": passing + [(shape, "bfloat16") for shape in RAGGED]},
        "xfail": inputs | {"shape": RAGGED, "dtype": ["bfloat8_b"]},
    }
