"""dewakss 1.0.1 on Freeman-Tukey values, with its default grid."""

import time
from typing import Any

import numpy as np
from anndata import AnnData
from dewakss.denoise import DEWAKSS
from exchange import serve


def search(values: Any, _settings: dict[str, Any]) -> dict[str, Any]:
    values = values.astype(np.float32)
    # A small search first, so that compiling is not timed.
    small = AnnData(values[:300].copy())
    DEWAKSS(small, n_neighbors=[10], n_pcs=[10], verbose=False).fit(small)
    data = AnnData(values)
    start = time.perf_counter()
    model = DEWAKSS(data, verbose=False)
    model.fit(data)
    seconds = time.perf_counter() - start
    best = model.global_opt_configuration
    return {"seconds": seconds, "pcs": int(best["PCs"]), "k": int(best["neighbors"])}


if __name__ == "__main__":
    serve(search)
