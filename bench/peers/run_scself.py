"""scself's noise2self search, on a given grid."""

import time
from typing import Any

import numpy as np
from exchange import serve
from scself import noise2self


def search(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    counts = counts.astype(np.float32)
    # A small search first, so that compiling is not timed.
    noise2self(counts[:300].copy(), neighbors=np.array([5, 10]), npcs=np.array([5, 10]))
    start = time.perf_counter()
    _, pcs, k, _ = noise2self(counts, neighbors=np.array(settings["k"]), npcs=np.array(settings["pcs"]))
    return {"seconds": time.perf_counter() - start, "pcs": int(pcs), "k": int(k)}


if __name__ == "__main__":
    serve(search)
