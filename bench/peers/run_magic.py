"""MAGIC at its defaults, on square roots of depth-normalised counts, as its authors advise."""

import time
from typing import Any

import magic
import numpy as np
from exchange import serve
from scipy import sparse


def impute(counts: Any, _settings: dict[str, Any]) -> dict[str, Any]:
    depth = np.asarray(counts.sum(axis=1)).ravel()
    roots = (sparse.diags(np.median(depth) / depth) @ counts).sqrt()
    start = time.perf_counter()
    values = magic.MAGIC(n_jobs=2, random_state=1, verbose=0).fit_transform(roots, genes="all_genes")
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "values": np.square(values, out=values)}


if __name__ == "__main__":
    serve(impute)
