"""Stands in for einsmith in the random tests: it takes NumPy arrays, and computes on a device."""

import numpy as np

import einsmith as es


def on_device(rng, array, device):
    """A dense copy, or one with permuted axes, gaps and an odd start."""
    order, gap = rng.permutation(array.ndim), rng.integers(array.ndim + 1)
    if rng.random() < 0.5:
        return es.Tensor(array).to(device)
    whole = np.ascontiguousarray(np.stack([array.transpose(order)] * 2, gap))
    part = es.ops.unbind(es.Tensor(whole).to(device), gap)[1]
    return es.transpose(part, np.argsort(order).tolist())


class Trip:
    """The arrays of one call. One that is given twice is one tensor on the device too."""

    def __init__(self, device):
        self.device, self.moved = device, {}

    def there(self, value):
        if not isinstance(value, np.ndarray):
            return value
        if id(value) not in self.moved:
            rng = np.random.default_rng([len(self.moved), *value.shape])
            self.moved[id(value)] = value, on_device(rng, value, self.device)
        return self.moved[id(value)][1]

    def back(self, result, written=()):
        for array in written:
            array[...] = self.there(array).to("cpu").numpy()
        if isinstance(result, tuple):
            return tuple(self.back(one) for one in result)
        if not self.moved:
            return result
        for array, tensor in self.moved.values():
            if tensor is result:
                return array
        assert result.device == self.device
        array = result.to("cpu").numpy()
        return array if array.ndim else array[()]


class Plan:
    def __init__(self, device, text, arguments, **options):
        self.device, self.text, self.names = device, text, list(arguments)
        trip = Trip(device)
        self.plan = es.plan(text, {n: trip.there(a) for n, a in arguments.items()}, **options)
        self.workspace_bytes = self.plan.workspace_bytes

    def __call__(self, *values):
        return call(self.device, self.text, self.plan, dict(zip(self.names, values, strict=True)))


def call(device, text, function, arguments):
    trip = Trip(device)
    assigned = {line.split("[")[0].strip() for line in text.replace(";", "\n").splitlines()}
    written = [a for n, a in arguments.items() if n in assigned and isinstance(a, np.ndarray)]
    return trip.back(function(**{n: trip.there(a) for n, a in arguments.items()}), written)


class Library:
    def __init__(self, device):
        self.device = device

    def einsum(self, subscripts, *operands, out=None, **options):
        trip = Trip(self.device)
        result = es.einsum(subscripts, *map(trip.there, operands), out=trip.there(out), **options)
        return trip.back(result, [] if out is None else [out])

    def compute(self, text, /, **arguments):
        return call(self.device, text, lambda **named: es.compute(text, **named), arguments)

    def plan(self, text, arguments, **options):
        return Plan(self.device, text, arguments, **options)


def choose(device):
    """The name and the library to test."""
    return (es.info()["target"], es) if device is None else (device, Library(device))
