"""MELD at its defaults on an embedding: each cell's likelihood of group b, from the samples' densities."""

import time
from typing import Any

import meld
import numpy as np
from exchange import serve


def compare(points: Any, settings: dict[str, Any]) -> dict[str, Any]:
    start = time.perf_counter()
    densities = meld.MELD(verbose=0).fit_transform(points.toarray(), np.array(settings["sample"]))
    group = dict(zip(settings["sample"], settings["group"], strict=True))
    # As its authors advise, paired samples are normalised within each replicate.
    replicate = dict(zip(settings["sample"], settings["replicate"], strict=True))
    likelihoods = []
    for name in set(replicate.values()):
        own = densities[[sample for sample in densities if replicate[sample] == name]]
        shares = meld.utils.normalize_densities(own)
        likelihoods.append(shares[[sample for sample in own if group[sample] == "b"]].sum(axis=1))
    return {"seconds": time.perf_counter() - start, "likelihood": np.mean(likelihoods, axis=0).tolist()}


if __name__ == "__main__":
    serve(compare)
