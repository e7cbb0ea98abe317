"""The posterior's models, dense and at SCRIBE's defaults: full batch, float32, Adam at 0.001."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from exchange import serve
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_median
from numpyro.infer.util import initialize_model


def model(counts: Any, has_capture: bool, gated: bool, shared: bool) -> None:
    n_cells, n_genes = counts.shape
    shape = numpyro.sample("r", dist.LogNormal(0, 1).expand([n_genes]).to_event())
    if shared:
        p = numpyro.sample("p", dist.Beta(1, 1))
        odds = p / (1 - p)
    else:
        # This model is only timed, so any centre and spread will do.
        odds = numpyro.sample("odds", dist.LogNormal(0, 1).expand([n_genes]).to_event())
    capture = numpyro.sample("capture", dist.Beta(1, 1).expand([n_cells, 1]).to_event()) if has_capture else 1.0
    seen_odds = capture * odds
    law = dist.NegativeBinomialProbs(shape, seen_odds / (1 + seen_odds))
    if gated:
        gate = numpyro.sample("gate", dist.Beta(1, 9).expand([n_genes]).to_event())
        law = dist.ZeroInflatedDistribution(law, gate=gate)
    numpyro.sample("counts", law.expand(counts.shape).to_event(), obs=counts)


def guide(counts: Any, has_capture: bool, gated: bool, shared: bool) -> None:
    n_cells, n_genes = counts.shape

    def positive(name: str, start: float, size: tuple[int, ...]) -> Any:
        return numpyro.param(name, jnp.full(size, start), constraint=dist.constraints.positive)

    def beta(name: str, a: float, b: float, size: tuple[int, ...]) -> None:
        numpyro.sample(name, dist.Beta(positive(f"{name}_a", a, size), positive(f"{name}_b", b, size)).to_event())

    def log_normal(name: str) -> None:
        location = numpyro.param(f"{name}_loc", jnp.zeros(n_genes))
        numpyro.sample(name, dist.LogNormal(location, positive(f"{name}_scale", 1.0, (n_genes,))).to_event())

    log_normal("r")
    if shared:
        beta("p", 1.0, 1.0, ())
    else:
        log_normal("odds")
    if has_capture:
        beta("capture", 1.0, 1.0, (n_cells, 1))
    if gated:
        beta("gate", 1.0, 9.0, (n_genes,))


def repeat(step: Callable[[Any], Any], state: Any, times: int) -> tuple[Any, float]:
    """The last state, and the median seconds of a step. The first step compiles, and is left out."""
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        state = jax.block_until_ready(step(state))
        seconds.append(time.perf_counter() - start)
    return state, statistics.median(seconds[1:])


def run_svi(dense: Any, kind: dict[str, bool], settings: dict[str, Any]) -> dict[str, Any]:
    """Takes `steps` steps. Given `particles`, it also estimates the bound that they reach."""
    svi = SVI(model, guide, numpyro.optim.Adam(0.001), Trace_ELBO(), **kind)
    step = jax.jit(svi.stable_update)
    state, seconds = repeat(lambda state: step(state, dense)[0], svi.init(jax.random.key(1), dense), settings["steps"])

    fitted = svi.get_params(state)
    result: dict[str, Any] = {
        name: (fitted[f"{name}_a"] / (fitted[f"{name}_a"] + fitted[f"{name}_b"])).ravel().tolist()
        for name in ("p", "capture", "gate")
        if f"{name}_a" in fitted
    }
    if "particles" in settings:
        loss = Trace_ELBO(settings["particles"]).loss(jax.random.key(2), fitted, model, guide, dense, **kind)
        result["elbo"] = -float(loss)
    return {"seconds": seconds, "r": jnp.exp(fitted["r_loc"]).tolist(), **result}


def run_gradient(dense: Any, kind: dict[str, bool], settings: dict[str, Any]) -> dict[str, Any]:
    """The gradient that NUTS would take, `steps` times."""
    start = initialize_model(
        jax.random.key(1),
        partial(model, **kind),
        model_args=(dense,),
        dynamic_args=True,
        init_strategy=init_to_median,
        validate_grad=False,
    )
    gradient = jax.jit(jax.value_and_grad(lambda position, counts: start.potential_fn(counts)(position)))
    return {"seconds": repeat(lambda _: gradient(start.param_info.z, dense), None, settings["steps"])[1]}


def run_nuts(dense: Any, kind: dict[str, bool], settings: dict[str, Any]) -> dict[str, Any]:
    """Two whole chains, for their least effective sample size. The time includes compiling."""
    start = time.perf_counter()
    chains = MCMC(
        NUTS(partial(model, **kind)),
        num_warmup=settings["warmup"],
        num_samples=settings["samples"],
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    chains.run(jax.random.key(1), dense)
    samples = chains.get_samples(group_by_chain=True).values()
    least = min(effective_sample_size(jax.device_get(jnp.log(values))).min() for values in samples)
    return {"seconds": time.perf_counter() - start, "effectiveSize": float(least)}


def fit(counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    kind = {
        "has_capture": settings["model"].endswith("vcp"),
        "gated": settings["model"].startswith("zinb"),
        "shared": settings.get("sharedP", True),
    }
    run = {"svi": run_svi, "gradient": run_gradient, "nuts": run_nuts}[settings.get("job", "svi")]
    return run(jnp.asarray(counts.toarray(), dtype=jnp.float32), kind, settings)


if __name__ == "__main__":
    serve(fit)
