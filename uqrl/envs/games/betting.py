"""Limit poker's betting, as a table of every point that it can reach."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

FOLD, CALL, RAISE = range(3)


@dataclass(frozen=True)
class Rules:
    """What tells one limit game's betting from another's.

    Attributes:
        blinds: what each player has in the pot at the start. Player 0 opens.
        raises: the size of a raise in each round.
        most_raises: in a round.
        first_reopens: whether player 0 opens every round; if not, turns simply alternate.
        free_folds: whether a player may fold with nothing to call.
    """

    blinds: tuple[int, int]
    raises: tuple[int, ...]
    most_raises: int
    first_reopens: bool
    free_folds: bool


@dataclass(frozen=True)
class Node:
    """`history` has a text for each round that has begun. `folder` is -1 unless someone folded."""

    history: tuple[str, ...]
    stakes: tuple[int, ...]
    mover: int
    over: bool = False
    folder: int = -1


class Betting:
    """A row for each node, the first being the start.

    Attributes:
        following: the node after a fold, a call (or check) and a raise; -1 if that is illegal.
        sequence: a flag for call and one for raise, at each turn of each round.
        forfeit, showdown: what player 0 wins by a fold, and by the better hand.
    """

    def __init__(self, rules: Rules, device: torch.device) -> None:
        self.nodes, tables = _tables(rules)
        (self.following, self.mover, self.round, self.over, self.owing, self.forfeit,
         self.showdown, self.sequence) = (table.to(device) for table in tables)  # fmt: skip

    def step(self, states: Tensor, moves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `Game.step`. A state is a node, the sign of player 0's lead at showdown, and cards."""
        node = self.following[states[:, 0], moves]
        won = self.forfeit[node] + self.showdown[node] * states[:, 1]
        return torch.cat([node[:, None], states[:, 1:]], dim=1), won.float(), self.over[node]

    def describe(
        self, state: Tensor, player: int, hands: list[str], board: str, unit: int = 1
    ) -> str:
        node = self.nodes[int(state[0])]
        lines = [f"Your hand: {hands[player]}", f"Board: {board or 'none yet'}"]
        lines += [f"Their hand: {hands[1 - player]}"] * (node.over and node.folder < 0)
        stakes = "In the pot: yours {:g}, theirs {:g}".format(
            *(node.stakes[p] / unit for p in (player, 1 - player))
        )
        return "\n".join([*lines, stakes])


def dealt(uniforms: Tensor, deck: int) -> Tensor:
    """Distinct cards, one for each column: each is drawn from those that the later ones leave."""
    counts = deck - torch.arange(uniforms.shape[1], device=uniforms.device)
    cards = (uniforms * counts).long()
    for place in range(uniforms.shape[1] - 2, -1, -1):
        cards[:, place + 1 :] += cards[:, place + 1 :] >= cards[:, place, None]
    return cards


def _after(rules: Rules, node: Node, move: int) -> Node | None:
    *before, now = node.history
    level, other = max(node.stakes), 1 - node.mover
    if node.over or (move == RAISE and now.count("r") == rules.most_raises):
        return None
    if move == FOLD:
        allowed = rules.free_folds or node.stakes[node.mover] < level
        return Node(node.history, node.stakes, other, True, node.mover) if allowed else None
    level += rules.raises[len(before)] * (move == RAISE)
    stakes = tuple(level if p == node.mover else own for p, own in enumerate(node.stakes))
    history = (*before, now + "fcr"[move])
    if move == RAISE or not now:
        return Node(history, stakes, other)
    if len(history) == len(rules.raises):
        return Node(history, stakes, other, over=True)
    return Node((*history, ""), stakes, 0 if rules.first_reopens else other)


@cache
def _tables(rules: Rules) -> tuple[list[Node], list[Tensor]]:
    nodes, following, flags = [Node(("",), rules.blinds, 0)], [], []
    turns = rules.most_raises + 2
    for index, node in enumerate(nodes):  # which grows as it is read
        for move in (FOLD, CALL, RAISE):
            following.append(len(nodes) if (child := _after(rules, node, move)) else -1)
            nodes += [child] if child else []
        for number, text in enumerate(node.history):
            flags += [(index, number, turn, "cr".index(move)) for turn, move in enumerate(text)]
    sequence = torch.zeros(len(nodes), len(rules.raises), turns, 2, dtype=torch.float32)
    sequence[tuple(torch.tensor(flags).T)] = 1
    columns = [
        (
            node.mover,
            len(node.history) - 1,
            node.over,
            node.stakes[node.mover] < max(node.stakes),
            0 if node.folder < 0 else node.stakes[node.folder] * (2 * node.folder - 1),
            node.stakes[0] * (node.over and node.folder < 0),
        )
        for node in nodes
    ]
    tables = map(torch.tensor, zip(*columns, strict=True))
    return nodes, [torch.tensor(following).view(-1, 3), *tables, sequence.flatten(1)]
