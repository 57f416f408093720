"""`python -m benchmarks [NAME]...` runs the named benchmarks, or the usual ones."""

import platform
import sys
from importlib import import_module

import torch
import transformers

NAMES = ["sweeps", "use", "streaming", "hybrids", "long_prompts", "generation"]

transformers.logging.disable_progress_bar()
print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
for name in sys.argv[1:] or NAMES:
    import_module(f"benchmarks.{name}").main()
