"""What this machine can do at most: NumPy's single-precision matrix product, and its copy of a large array."""

import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from exchange import serve

SIDE = 3000
BYTES = 2**29


def limits(_: Any, settings: dict[str, Any]) -> dict[str, Any]:
    square = np.ones((SIDE, SIDE), "f4")
    product = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    threads = settings["threads"]
    source, target = (np.ones((threads, BYTES), "u1") for _ in range(2))
    with ThreadPoolExecutor(threads) as pool:
        copy = min(timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1, repeat=5))
    return {"flops": 2 * SIDE**3 / product, "bytes": 2 * threads * BYTES / copy}


if __name__ == "__main__":
    serve(limits)
