"""Each kernel has one fault."""

import numpy as np

ARRAYS, DTYPES = "numpy", ["float32"]
DOMAIN = {"invalid": False, "empty": False, "elements": {"max": 600}, "linear": {"rank": 2}}
DOMAIN |= {"rms_norm": {"len(normalized_shape)": 1}, "adaptive_avg_pool1d": {"nan": False, "infinity": False}}


@np.errstate(all="ignore")
def linear(input, weight, bias):
    k = input.shape[1] // 8 * 8
    output = input[:, :k] @ weight[:, :k].T
    return output if bias is None else output + bias


@np.errstate(all="ignore")
def rms_norm(input, weight, *, normalized_shape, eps):
    eps = np.finfo(np.float32).eps if eps is None else np.float32(eps)
    output = input / (np.sqrt((input * input).mean(-1, keepdims=True)) + eps)
    return output if weight is None else output * weight


@np.errstate(all="ignore")
def adaptive_avg_pool1d(input, *, output_size):
    n, (out,) = input.shape[-1], output_size
    starts = [min(round(o * n / out + 1e-9), n - 1) for o in range(out)]
    means = [input[..., start : -(-(o + 1) * n // out)].mean(-1, float) for o, start in enumerate(starts)]
    return np.stack(means, -1).astype(np.float32)


def replication_pad1d(input, *, padding):
    width = input.shape[-1]
    return input[..., np.clip(np.arange(width + sum(padding)) + padding[0], 0, width - 1)]
