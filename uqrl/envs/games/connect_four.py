"""Connect Four, on bitboards."""

import torch
from torch import Tensor

from uqrl.envs.games.game import Game

_ROWS, _COLUMNS = 6, 7
_STRIDE = _ROWS + 1  # a column's bits, from the bottom; the spare one keeps lines from wrapping
_FULL = sum((2**_ROWS - 1) << _STRIDE * column for column in range(_COLUMNS))


class ConnectFour(Game):
    """A state is the mover's discs, the other's, and the mover.

    An observation is PettingZoo's: rows from the top, columns, and then own discs and the other's.
    """

    moves, shape, length = tuple("1234567"), (_ROWS, _COLUMNS, 2), 24

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._bottoms = _STRIDE * torch.arange(_COLUMNS, device=device)
        self._tops = 1 << self._bottoms + _ROWS - 1
        self._heights = torch.arange(_ROWS - 1, -1, -1, dtype=torch.uint8, device=device)
        self._directions = torch.tensor([1, _STRIDE - 1, _STRIDE, _STRIDE + 1], device=device)

    def deal(self, uniforms: Tensor) -> Tensor:
        return torch.zeros(len(uniforms), 3, dtype=torch.int64, device=self.device)

    def mover(self, states: Tensor) -> Tensor:
        return states[:, 2]

    def legal(self, states: Tensor) -> Tensor:
        return (states[:, :1] | states[:, 1:2]) & self._tops == 0

    def observe(self, states: Tensor, players: Tensor) -> Tensor:
        discs = torch.where(
            (players == states[:, 2])[:, None], states[:, :2], states[:, :2].flip(1)
        )
        columns = (discs[:, None] >> self._bottoms[:, None]).to(torch.uint8).flatten(1)
        return (columns[:, None] >> self._heights[:, None]).bitwise_and_(1).flatten(1).float()

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        own, other, mover = states.unbind(dim=1)
        taken = own | other
        taken = taken | taken + (1 << _STRIDE * actions)  # the carry stops at the first gap
        own = (taken ^ other)[:, None]
        pairs = own & own >> self._directions
        won = (pairs & pairs >> 2 * self._directions).any(dim=1)
        following = torch.stack([other, own[:, 0], 1 - mover], dim=1)
        return following, (won * (1 - 2 * mover)).float(), won | (taken == _FULL)

    def describe(self, state: Tensor, player: int) -> str:
        cells = self.observe(state[None], state.new_tensor([player])).view(self.shape).tolist()
        rows = (" ".join("X" if own else "O" if other else "." for own, other in r) for r in cells)
        return "\n".join([*rows, " ".join(self.moves) + "   (you are X)"])
