"""scvi-tools' SCVI at its defaults, as a denoiser."""

import time
from typing import Any

import anndata
import scvi
from exchange import serve


def denoise(counts: Any, _settings: dict[str, Any]) -> dict[str, Any]:
    scvi.settings.seed = 1
    data = anndata.AnnData(counts.astype("f4"))
    start = time.perf_counter()
    scvi.model.SCVI.setup_anndata(data)
    model = scvi.model.SCVI(data)
    model.train(enable_progress_bar=False)
    values = model.get_normalized_expression(n_samples=25, return_numpy=True)
    return {"seconds": time.perf_counter() - start, "values": values}


if __name__ == "__main__":
    serve(denoise)
