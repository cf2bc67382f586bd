"""When a format's module and its compiled loops are loaded. Each case needs a fresh process."""

import textwrap

from support import Project

EVERY_ROUNDING = """
for form in FORMATS.values():
    for rounding in ROUNDINGS:
        compare([1.0, 2.0], convert([1.0, 2.0], form, rounding), form, rounding=rounding)
"""


def output_of(code, folder):
    imports = """
import sys
from opsweep import compare, comparison
from opsweep.formats import FORMATS, ROUNDINGS, Format, convert, quantize
"""
    project = Project(folder, {"NUMBA_DEBUG_CACHE": "1"})
    return project.finish(project.python("-c", imports + textwrap.dedent(code))).stdout


def test_rounding_to_nearest_imports_no_rounder(tmp_path):
    code = """
    compare([1.0], convert([1.0], "bfloat16"))
    print("opsweep.tenstorrent" in sys.modules)
    """
    assert output_of(code, tmp_path).endswith("False\n")


def test_warm_up_loads_every_loop_and_the_disk_keeps_them(tmp_path):
    code = "comparison.warm_up(); print('warm')" + EVERY_ROUNDING
    output_of(code, tmp_path)
    before, _, after = output_of(code, tmp_path).partition("warm\n")
    assert "data loaded" in before
    assert "saved" not in before
    assert not after


def test_a_format_with_another_block_size_plugs_in(tmp_path):
    Project(tmp_path).write(
        "fixed.py",
        """
        '''Each block of 32 is stored as its first value.'''
        from functools import cache
        from opsweep.formats.machine import f64_at, floor_function

        def floor_chunk(ref, floor, binade, size, width, precision, mode, spare):
            for i in range(size):
                f64_at(floor)[i], f64_at(binade)[i] = f64_at(ref)[i - i % width % 32], 1.0

        compiled_floor = cache(lambda: floor_function(floor_chunk))

        def loses_nan(form, rounding):
            return False
        """,
    )
    code = """
    import torch
    form = Format("fixed", "block", 8, 4, -126, 127, block=32, rounder="fixed")
    for width in (48, 64, 1072):
        columns = torch.arange(width)
        expected = torch.arange(50.0 * width).view(50, width)
        by_32, by_16 = (expected[:, columns - columns % size] for size in (32, 16))
        print("passed:", compare(expected, by_32, form).passed, compare(expected, by_16 + 1, form).passed)
    """
    assert output_of(code, tmp_path).count("passed: True False\n") == 3
