"""The authors' Decipher, and scvi-tools' Decipher and SCVI, at their defaults.

Each trains on the cells that are not in `test`, for `epochs` epochs or else to its own end.
"""

import logging
import os
import statistics
import sys
import time
import warnings
from typing import Any

os.environ.update(MPLBACKEND="Agg", TQDM_DISABLE="1")
warnings.simplefilter("ignore")

import anndata  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import torch  # noqa: E402
from exchange import serve  # noqa: E402
from pyro import poutine  # noqa: E402

DRAWS = 20


def decipher_loss(network: Any, counts: Any) -> float:
    """Minus the ELBO at beta = 1, for each cell."""
    dense = torch.tensor(counts.toarray())
    total = 0.0
    with torch.no_grad():
        for _ in range(DRAWS):
            guide = poutine.trace(network.guide).get_trace(dense)
            model = poutine.trace(poutine.replay(network.model, trace=guide)).get_trace(dense)
            total += float(guide.log_prob_sum() - model.log_prob_sum())
    return total / DRAWS / len(dense)


def authors_decipher(data: Any, test: Any, epochs: int | None, ticks: list[float]) -> dict[str, Any]:
    import decipher
    from decipher.tools import decipher as module

    # It looks at the validation cells once in each epoch.
    validate = module.predictive_log_likelihood

    def timed(*arguments: Any, **options: Any) -> Any:
        ticks.append(time.perf_counter())
        return validate(*arguments, **options)

    module.predictive_log_likelihood = timed
    config = decipher.tl.DecipherConfig(**({"n_epochs": epochs} if epochs else {}))
    start = time.perf_counter()
    network, _ = decipher.tl.decipher_train(data[~test].copy(), config)
    seconds = time.perf_counter() - start
    network.eval()
    network.config.beta = 1.0
    v, z = network.compute_v_z_numpy(data.X.toarray())
    return {"seconds": seconds, "loss": decipher_loss(network, data.X[test]), "v": v.tolist(), "z": z.tolist()}


def train(model: Any, epochs: int | None, ticks: list[float], **options: Any) -> float:
    from lightning.pytorch.callbacks import LambdaCallback

    tick = LambdaCallback(on_train_epoch_end=lambda *_: ticks.append(time.perf_counter()))
    start = time.perf_counter()
    model.train(max_epochs=epochs, callbacks=[tick], enable_progress_bar=False, **options)
    return time.perf_counter() - start


def tools_decipher(data: Any, test: Any, epochs: int | None, ticks: list[float]) -> dict[str, Any]:
    from scvi.external import Decipher

    training = data[~test].copy()
    Decipher.setup_anndata(training)
    model = Decipher(training)
    # Without early stopping it would run for 1,000 epochs.
    seconds = train(model, epochs, ticks, early_stopping=True)
    v, z = (model.get_latent_representation(data, give_z=give_z) for give_z in (False, True))
    model.module.eval()
    model.module.beta = 1.0
    return {"seconds": seconds, "loss": decipher_loss(model.module, data.X[test]), "v": v.tolist(), "z": z.tolist()}


def tools_vae(data: Any, test: Any, epochs: int | None, ticks: list[float]) -> dict[str, Any]:
    from scvi.model import SCVI

    training, held = data[~test].copy(), data[test].copy()
    SCVI.setup_anndata(training, batch_key="batch")
    model = SCVI(training)
    seconds = train(model, epochs, ticks)
    loss = -statistics.mean(float(model.get_elbo(held)) for _ in range(DRAWS))
    return {"seconds": seconds, "loss": loss, "z": model.get_latent_representation(data).tolist()}


def fit(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """`epoch` is the median time of an epoch, and `loss` is minus the ELBO of a test cell."""
    # The authors' package saves its model in the working directory.
    os.chdir(sys.argv[1])
    if settings["model"] != "scdecipher":
        import scvi

        scvi.settings.verbosity = logging.ERROR
        scvi.settings.seed = 1
    cells = pd.DataFrame({"batch": pd.Categorical(settings["batch"])}, index=map(str, range(counts.shape[0])))
    data = anndata.AnnData(counts.astype("f4"), obs=cells)
    ticks: list[float] = []
    peer = {"scdecipher": authors_decipher, "Decipher": tools_decipher, "SCVI": tools_vae}[settings["model"]]
    result = peer(data, np.array(settings["test"]), settings["epochs"] or None, ticks)
    return {**result, "epochs": len(ticks), "epoch": float(np.median(np.diff(ticks)))}


if __name__ == "__main__":
    serve(fit)
