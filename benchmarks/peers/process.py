"""What runs in a contender's own process. A process never lowers its peak memory, so none is shared."""

import time
from collections import Counter
from importlib import import_module

import torch
import transformers
from torch.overrides import TorchFunctionMode

from benchmarks.timing import peak_megabytes, seconds

_work = _contender = None


def start(library, model, work):
    global _work, _contender
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    _contender = import_module(f"benchmarks.peers.with_{library}").Contender(model, work)
    _work = getattr(_contender, work)


def timed(inputs):
    return *seconds(lambda: _work(inputs)), peak_megabytes()


def with_stock_kernel(inputs):
    """Seconds with torch's own products, or None if those are what Caseback chose."""
    engine = _contender.model.engine
    if engine.tuning.kernel == "stock":
        return None
    with engine.tuned_as(engine.tuning.model_copy(update={"kernel": "stock"})):
        return timed(inputs)[0]


def profiled(inputs):
    """Caseback's tuning; the FLOPs of the products that it could not skip; and its seconds, by kind."""
    model, tokens = _contender.model, []
    with model.engine.reporting(tokens.append), _Stopwatch() as watch:
        total = timed(inputs)[0]
    spent = dict(watch.spent) | {"Python and NumPy": total - watch.spent.total()}
    return model.engine.tuning, 2 * model.network.block_weights * sum(tokens), spent


class _Stopwatch(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.spent = Counter({"products": 0, "other tensor work": 0})

    def __torch_function__(self, function, types, args=(), kwargs=None):
        started = time.perf_counter()
        result = function(*args, **kwargs or {})
        product = function.__name__ in ("linear", "addmm", "_linear_pointwise")
        self.spent["products" if product else "other tensor work"] += time.perf_counter() - started
        return result
