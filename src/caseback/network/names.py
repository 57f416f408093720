"""The names of dtypes and devices. Checking one needs no torch."""

import re

from caseback.errors import CasebackError

DTYPES = ("float32", "bfloat16", "float16")
# torch's kinds of device that can hold a model, and those that makers' extensions add to it.
_DEVICE = re.compile(r"auto|(cpu|cuda|mps|xpu|hpu|xla|mtia|maia|meta|npu|mlu|musa|privateuseone)(:\d+)?")


def dtype_name(dtype: object) -> str:
    """Such as "float32", for a torch dtype or its name."""
    return str(dtype).removeprefix("torch.")


def known_dtype(dtype: object) -> str:
    """The name of one of `DTYPES`."""
    if (name := dtype_name(dtype)) not in DTYPES:
        raise CasebackError(f"There is no dtype {name!r}. Use one of {', '.join(DTYPES)}.")
    return name


def known_device(device: str) -> None:
    """Refuse a name that no machine has a device for."""
    if not _DEVICE.fullmatch(device):
        raise CasebackError(f"Cannot use the device {device!r}. Use cpu, cuda, cuda:1, mps or auto.")
