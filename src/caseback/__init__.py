"""Pre-registered interpretability studies, with controls, for any causal language model."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that reading a run never loads torch.
# There is no __all__, with which `from caseback import *` would replace Python's own `open`.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
