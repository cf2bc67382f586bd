import os
import time

TIMEOUT = 3
parameters = {"nightly": {"shape": [[4, 200]], "fault": ["figures", "words", "exits", "hangs"]}}


def run(shape, fault):
    if fault == "exits":
        os._exit(3)
    if fault == "hangs":
        time.sleep(600)
    return shape[-1] < 100, "0.93" if fault == "figures" else f"stale tile at {shape[-1]}"
