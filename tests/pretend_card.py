"""A pretend card, "npu:0". It computes on the CPU, refuses to mix devices as CUDA does, and has a capacity.

Importing this module makes it torch's accelerator for good, so only tests/card does, in a process of its own.
"""

import weakref
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
COPIES = (aten._to_copy.default, aten.copy_.default, aten._copy_from.default)
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)


class Memory(_DummyBackendModule):
    """`torch.npu`. It shows `hidden` more bytes free than it has, as when another process takes them."""

    capacity, hidden, used, peak = 1 << 34, 0, 0, 0

    def __init__(self):
        self._held, self.is_overdrawn = {}, False

    def take(self, tensor):
        storage = tensor.untyped_storage()
        if id(storage) not in self._held:
            if self.used + storage.nbytes() > self.capacity:
                self.refuse()
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
            self._held[id(storage)] = weakref.finalize(storage, self._release, id(storage), storage.nbytes())

    def refuse(self):
        """An error in a backward pass would abort a backend that is written in Python, so it waits."""
        self.is_overdrawn = torch._C._current_graph_task_id() != -1
        if not self.is_overdrawn:
            raise torch.OutOfMemoryError("The card is out of memory.")

    def _release(self, key, size):
        self.used -= size
        del self._held[key]

    @contextmanager
    def leaving(self, free, hidden=0):
        self.capacity, self.hidden, self.peak = self.used + free, hidden, self.used
        try:
            yield
        finally:
            del self.capacity, self.hidden

    def mem_get_info(self, device=None):
        return self.capacity - self.used + self.hidden, self.capacity

    def memory_allocated(self, device=None):
        return self.used

    memory_reserved = memory_allocated

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        memory.take(held)
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnCard({self.held})"

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _computed(function, *args, **kwargs or {})


def _computed(function, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if function in INDEXING:  # Indices may stay on the host.
        tensors = [args[0], *(value for value in args[2:] if isinstance(value, torch.Tensor))]
    is_mixed = any(not isinstance(tensor, OnCard) and tensor.ndim for tensor in tensors)
    if function not in COPIES and is_mixed:
        raise RuntimeError(f"{function} expected all tensors to be on the same device.")
    if function is aten._copy_from.default:
        function, args = aten.copy_.default, (args[1], args[0])
    leaves_card = kwargs.get("device") is not None and kwargs["device"].type != DEVICE.type
    if "device" in kwargs and not leaves_card:
        kwargs["device"] = torch.device("cpu")
    given = {id(getattr(tensor, "held", tensor)): tensor for tensor in tensors}

    def wrapped(value):
        if not isinstance(value, torch.Tensor) or leaves_card:
            return value
        return given[id(value)] if id(value) in given and function._schema.is_mutable else OnCard(value)

    args, kwargs = tree_map(lambda value: value.held if isinstance(value, OnCard) else value, (args, kwargs))
    return tree_map(wrapped, function(*args, **kwargs))


def _grad(*args, real=torch.autograd.grad, **kwargs):
    gradients = real(*args, **kwargs)
    if memory.is_overdrawn:
        memory.refuse()
    return gradients


memory, torch.autograd.grad = Memory(), _grad
_setup_privateuseone_for_python_backend("npu", memory)  # a name that transformers knows
DEVICE = torch.device("npu:0")
# These are given no tensor of the card's, or are called where torch passes over subclasses.
_library = torch.library.Library("aten", "IMPL")
for name in ("empty", "empty_strided", "arange", "linspace", "eye", "rand", "randn", "_copy_from"):
    for overload in (getattr(getattr(aten, name), form) for form in getattr(aten, name).overloads()):
        if not overload._schema.is_mutable and "names" not in overload._overloadname:
            _library.impl(overload, partial(_computed, overload), "PrivateUse1")
