"""The dense prototype of the local method, which is kept with the reference outputs."""

import os
import runpy
import time
from pathlib import Path
from typing import Any

from exchange import serve


def denoise(counts: Any, _settings: dict[str, Any]) -> dict[str, Any]:
    prototype = runpy.run_path(str(Path(os.environ["LIMPID_SHARED"], "reference", "dewakss", "neighbor_prior.py")))
    dense = counts.astype("f4").toarray()
    start = time.perf_counter()
    values = prototype["posterior_mean"](dense, *prototype["fit"](dense))
    return {"seconds": time.perf_counter() - start, "values": values}


if __name__ == "__main__":
    serve(denoise)
