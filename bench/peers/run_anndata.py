"""Reads an exported file with anndata, and reports what is in it. Any warning is an error."""

import time
import warnings
from typing import Any

import anndata
import numpy as np
import pandas as pd
from exchange import serve
from scipy import sparse


def columns(frame: Any) -> dict[str, list[Any]]:
    return {name: [None if pd.isna(value) else value for value in frame[name].tolist()] for name in frame}


def rows(values: Any) -> Any:
    return (values.toarray() if sparse.issparse(values) else np.asarray(values)).tolist()


def read(_counts: Any, settings: dict[str, Any]) -> dict[str, Any]:
    warnings.simplefilter("error")
    start = time.perf_counter()
    data = anndata.read_h5ad(settings["path"])
    return {
        "seconds": time.perf_counter() - start,
        "cells": data.obs_names.tolist(),
        "genes": data.var_names.tolist(),
        "matrices": {name: rows(values) for name, values in {"X": data.X, **data.layers, **data.obsm}.items()},
        "obs": columns(data.obs),
        "var": columns(data.var),
        "made": {name: np.asarray(value).tolist() for name, value in data.uns["scribe_denoising"].items()},
        "study": data.uns["study"],
    }


if __name__ == "__main__":
    serve(read)
