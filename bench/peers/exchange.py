"""How a Python peer takes its input from the harness, and gives its result back."""

import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


def serve(work: Callable[[Any, dict[str, Any]], dict[str, Any]]) -> None:
    """Runs `work(counts, settings)` on the folder named on the command line. Cells are rows.

    The result needs `seconds`. It may hold cells x genes arrays, under names that start with `values`.
    """
    folder = Path(sys.argv[1])
    settings = json.loads((folder / "settings.json").read_text())
    slots = [np.fromfile(folder / name, dtype) for name, dtype in [("x", "f8"), ("i", "i4"), ("p", "i4")]]
    counts = sparse.csr_matrix(tuple(slots), shape=settings["dim"][::-1])
    result = work(counts, settings)
    result["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    for name in [name for name in result if name.startswith("values")]:
        np.ascontiguousarray(result.pop(name), dtype="f4").tofile(folder / name)
    (folder / "result.json").write_text(json.dumps(result))
