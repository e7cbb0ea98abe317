"""scvi-tools' differential_abundance, after a short training that is not timed."""

import time
from typing import Any

import anndata
import scvi
import torch
from exchange import serve


def densities(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    torch.set_num_threads(2)
    scvi.settings.seed = 1
    cells = anndata.AnnData(counts.astype("f4"), obs={"sample": settings["sample"]})
    scvi.model.SCVI.setup_anndata(cells)
    model = scvi.model.SCVI(cells)
    model.train(max_epochs=3, enable_progress_bar=False, logger=False)
    mean, variance = model.get_latent_representation(return_dist=True)
    runs = []
    for dof in (3.0, None):
        start = time.perf_counter()
        model.differential_abundance(cells, sample_key="sample", dof=dof)
        seconds = time.perf_counter() - start
        found = cells.obsm["da_log_probs"]
        runs.append((seconds, found[sorted(found)].to_numpy().tolist()))
    return {
        "seconds": [seconds for seconds, _ in runs],
        "densities": [found for _, found in runs],
        "mean": mean.tolist(),
        "variance": variance.tolist(),
    }


if __name__ == "__main__":
    serve(densities)
