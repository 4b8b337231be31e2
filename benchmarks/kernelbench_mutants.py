"""Seeded mutants of any PyTorch model. Each changes one of the calls that its `forward` makes."""

import random

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from opconform.conformance.check.rig.reference import seed_everything

_SWAPS = {
    "tanh": torch.sigmoid,
    "sigmoid": F.hardsigmoid,
    "relu": F.leaky_relu,
    "leaky_relu": lambda x, *_, **__: F.relu(x),
    "gelu": lambda x, **_: F.gelu(x, approximate="tanh"),
    "mish": lambda x, **_: F.silu(x),
    "hardswish": lambda x, *_, **__: F.silu(x),
    "softmax": lambda x, dim, **_: x.exp() / x.exp().sum(dim, keepdim=True),
    "logsumexp": torch.amax,
    "max": torch.min,
    "min": torch.max,
    "mean": torch.sum,
    "sum": torch.mean,
    "add": torch.sub,
    "sub": torch.add,
    "argmax": torch.argmin,
    "argmin": torch.argmax,
}


def _on_operand(change):
    def mutate(function, args, kwargs, chance):
        place = chance.choice([k for k, x in enumerate(args) if torch.is_tensor(x) and x.is_floating_point()])
        return function(*args[:place], change(args[place], chance), *args[place + 1 :], **kwargs)

    return mutate


def _without_last_slice(x, chance):
    x = x.clone()
    x.select(chance.randrange(x.dim()), -1).zero_()
    return x


def _with_another_constant(function, args, kwargs, chance):
    given = {**dict(enumerate(args)), **kwargs}
    key = chance.choice([key for key, value in given.items() if isinstance(value, float)])
    given[key] = given[key] * (10 if abs(given[key]) < 1e-3 else 1.02) or 0.01
    return function(*(given[k] for k in range(len(args))), **{key: given[key] for key in kwargs})


def _without_a_weight(function, args, kwargs, chance):
    given = {**dict(enumerate(args)), **kwargs}
    key = chance.choice(
        [key for key, x in given.items() if isinstance(x, torch.nn.Parameter) and x.squeeze().dim() < 2]
    )
    is_scale = ("norm" in function.__name__ and chance.random() < 0.5) or function.__name__ == "mul"
    given[key] = torch.full_like(given[key], float(is_scale))
    return function(*(given[k] for k in range(len(args))), **{key: given[key] for key in kwargs})


def _with_a_wrong_last_element(function, args, kwargs, chance):
    result = function(*args, **kwargs).clone(memory_format=torch.contiguous_format)
    result.view(-1)[-1] = 0
    return result


MUTATIONS = {
    "left out": lambda function, args, kwargs, chance: args[0].clone(),
    "another function": lambda function, args, kwargs, chance: _SWAPS[function.__name__](*args, **kwargs),
    "another constant": _with_another_constant,
    "a weight ignored": _without_a_weight,
    "scaled by 1.002": lambda function, args, kwargs, chance: function(*args, **kwargs) * 1.002,
    "last result lost": _with_a_wrong_last_element,
    "last slice lost": _on_operand(_without_last_slice),
    "sign lost": _on_operand(lambda x, chance: x.abs()),
    "shifted by one": _on_operand(lambda x, chance: x.roll(1, chance.randrange(x.dim()))),
    "rounded to float16": _on_operand(lambda x, chance: x.half().to(x.dtype)),
}


class _Mutating(TorchFunctionMode):
    def __init__(self, place=None, mutation=None, seed=0):
        super().__init__()
        self.place, self.mutation, self.seed, self.calls = place, mutation, seed, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.calls.append(function.__name__)
        if len(self.calls) - 1 == self.place:
            return MUTATIONS[self.mutation](function, args, kwargs or {}, random.Random(self.seed))
        return function(*args, **(kwargs or {}))


def _mutant(model_class, *mutation):
    class ModelNew(model_class):
        def forward(self, *inputs):
            with _Mutating(*mutation):
                return super().forward(*inputs)

    return ModelNew


def output_of(model, inputs):
    seed_everything(0)
    with torch.no_grad():
        return model(*(x.clone() if torch.is_tensor(x) else x for x in inputs))


def _in_float64(module, model_class):
    """Yields outputs for inputs of several signs and scales, with random weights."""
    seed_everything(0)
    model, inputs = model_class(*module.get_init_inputs()).double(), module.get_inputs()
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * (0.5 if weight.squeeze().dim() < 2 else weight.data.std())
    for scale in (0, 1, 0.01, 10, 100):
        seed_everything(1)
        floats = [torch.is_tensor(x) and x.is_floating_point() for x in inputs]
        varied = [
            (torch.randn(x.shape) * scale if scale else x).double() if f else x
            for x, f in zip(inputs, floats, strict=True)
        ]
        yield output_of(model, varied)


def mutants_of(module, count, seed):
    """Yields a name and a class for each. It leaves out those that raise, change the shape, or change nothing.

    A mutant changes something if, in float64, an output moves by a hundred-thousandth of the largest.
    """
    chance, right = random.Random(seed), list(_in_float64(module, module.Model))
    model, inputs = module.Model(*module.get_init_inputs()), module.get_inputs()
    with torch.no_grad(), _Mutating() as recorder:
        model(*inputs)
    choices = [
        (place, mutation) for place, name in enumerate(recorder.calls) for mutation in MUTATIONS if name != "__get__"
    ]
    for place, mutation in chance.sample(choices, len(choices)):
        mutant = _mutant(module.Model, place, mutation, chance.random())
        try:
            pairs = zip(_in_float64(module, mutant), right, strict=True)
            differs = any(_differ(got, due) for got, due in pairs)
        except Exception:
            continue
        if differs:
            yield f"{recorder.calls[place]}: {mutation}", mutant
            if not (count := count - 1):
                return


def _differ(got, due):
    if (got.shape, got.dtype) != (due.shape, due.dtype):
        raise ValueError("any check sees this")
    is_finite = due.isfinite()
    return bool(is_finite.any() and ((got - due)[is_finite].abs() > 1e-5 * due[is_finite].abs().max() + 1e-12).any())
