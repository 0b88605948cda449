"""Reading, summing and merging the rows of a table, each by the fastest sound route."""

import torch
from torch import Tensor


def read_rows(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, for a contiguous matrix and a flat index."""
    if table.shape[1] == 1:
        return table.view(-1).index_select(0, index).unsqueeze(1)
    return table.index_select(0, index)


def add_rows(table: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """Add `rows` to `table[index]` in place, summing repeats in the same order every time."""
    if table.is_cuda:  # there scatter_add_ races, and on the CPU index_put_ does
        return table.index_put_((index,), rows.view(len(index), -1), accumulate=True)
    if table.shape[1] == 1:
        table.view(-1).scatter_add_(0, index, rows.view(-1))
        return table
    rows = rows.view(len(index), -1)
    return table.scatter_add_(0, index[:, None].expand_as(rows), rows)


def distinct_rows(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The position of one row for each distinct key, and how many rows have that key.

    The result's size depends on the data, so this cannot be part of a CUDA graph.
    """
    _, group, counts = keys.unique(return_inverse=True, return_counts=True)
    positions = torch.arange(len(keys), device=keys.device)
    return torch.empty_like(counts).scatter_(0, group, positions), counts


def totals(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """The sum of the values in each of `count` groups, likewise in a fixed order."""
    sums = values.new_zeros(count, 1)
    add_rows(sums, groups, values[:, None])
    return sums[:, 0]


def picked(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, by whichever kernel sums its gradient in a fixed order."""
    return table[rows] if table.is_cuda else table.index_select(0, rows)
