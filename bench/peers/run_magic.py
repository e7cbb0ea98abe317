"""MAGIC at its defaults, on square roots of depth-normalised counts, as its authors advise."""

import time
from typing import Any

import magic
import numpy as np
from exchange import serve
from scipy import sparse


def impute(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """With the setting `linear`, also applies the same diffusion to the normalised counts themselves."""
    depth = np.asarray(counts.sum(axis=1)).ravel()
    normalised = sparse.diags(np.median(depth) / depth) @ counts
    roots = normalised.sqrt()
    start = time.perf_counter()
    operator = magic.MAGIC(n_jobs=2, random_state=1, verbose=0)
    values = operator.fit_transform(roots, genes="all_genes")
    result = {"seconds": time.perf_counter() - start, "values": np.square(values, out=values)}
    if settings.get("linear"):
        step, linear = operator.diff_op.astype("f4"), normalised.astype("f4").toarray()
        for _ in range(operator.t):
            linear = step @ linear
        result["valuesLinear"] = linear
    return result


if __name__ == "__main__":
    serve(impute)
