"""The posterior's shared-p models as dense SVI, at SCRIBE's defaults: full batch, float32, Adam at 0.001."""

import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from exchange import serve
from numpyro.infer import SVI, Trace_ELBO


def model(counts: Any, has_capture: bool, gated: bool) -> None:
    n_cells, n_genes = counts.shape
    shape = numpyro.sample("r", dist.LogNormal(0, 1).expand([n_genes]).to_event())
    p = numpyro.sample("p", dist.Beta(1, 1))
    capture = numpyro.sample("capture", dist.Beta(1, 1).expand([n_cells, 1]).to_event()) if has_capture else 1.0
    seen_odds = capture * p / (1 - p)
    law = dist.NegativeBinomialProbs(shape, seen_odds / (1 + seen_odds))
    if gated:
        gate = numpyro.sample("gate", dist.Beta(1, 9).expand([n_genes]).to_event())
        law = dist.ZeroInflatedDistribution(law, gate=gate)
    numpyro.sample("counts", law.expand(counts.shape).to_event(), obs=counts)


def guide(counts: Any, has_capture: bool, gated: bool) -> None:
    n_cells, n_genes = counts.shape

    def positive(name: str, start: float, size: tuple[int, ...]) -> Any:
        return numpyro.param(name, jnp.full(size, start), constraint=dist.constraints.positive)

    def beta(name: str, a: float, b: float, size: tuple[int, ...]) -> None:
        numpyro.sample(name, dist.Beta(positive(f"{name}_a", a, size), positive(f"{name}_b", b, size)).to_event())

    location = numpyro.param("r_loc", jnp.zeros(n_genes))
    numpyro.sample("r", dist.LogNormal(location, positive("r_scale", 1.0, (n_genes,))).to_event())
    beta("p", 1.0, 1.0, ())
    if has_capture:
        beta("capture", 1.0, 1.0, (n_cells, 1))
    if gated:
        beta("gate", 1.0, 9.0, (n_genes,))


def fit(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Takes `steps` steps. `seconds` is the median step, which leaves out compiling."""
    dense = jnp.asarray(counts.toarray(), dtype=jnp.float32)
    kind = {"has_capture": settings["model"].endswith("vcp"), "gated": settings["model"].startswith("zinb")}
    svi = SVI(model, guide, numpyro.optim.Adam(0.001), Trace_ELBO(), **kind)
    state, step = svi.init(jax.random.key(1), dense), jax.jit(svi.stable_update)
    seconds = []
    for _ in range(settings["steps"]):
        start = time.perf_counter()
        state, _ = jax.block_until_ready(step(state, dense))
        seconds.append(time.perf_counter() - start)

    fitted = svi.get_params(state)
    means = {
        name: (fitted[f"{name}_a"] / (fitted[f"{name}_a"] + fitted[f"{name}_b"])).ravel().tolist()
        for name in ("p", "capture", "gate")
        if f"{name}_a" in fitted
    }
    return {"seconds": statistics.median(seconds[1:]), "r": jnp.exp(fitted["r_loc"]).tolist(), **means}


if __name__ == "__main__":
    serve(fit)
