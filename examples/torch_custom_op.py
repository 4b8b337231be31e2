"""A PyTorch custom op, forward and backward."""

import torch

DTYPES = ["float32", "bfloat16"]
DOMAIN = {"invalid": False}


def _sources(width: int, padding: list[int]) -> torch.Tensor:
    return (torch.arange(width + sum(padding)) - padding[0]).clamp(0, width - 1)


@torch.library.custom_op("example::edge_pad", mutates_args=())
def edge_pad(input: torch.Tensor, padding: list[int]) -> torch.Tensor:
    return input.index_select(-1, _sources(input.shape[-1], padding))


def replication_pad1d(input: torch.Tensor, *, padding: list[int]) -> torch.Tensor:
    return edge_pad(input, padding)


def replication_pad1d_backward(
    grad_output: torch.Tensor, *, input_shape: list[int], padding: list[int]
) -> torch.Tensor:
    total = torch.zeros(input_shape).index_add(-1, _sources(input_shape[-1], padding), grad_output.float())
    return total.to(grad_output.dtype)
