"""A trained policy: a population, from which a member is drawn for each game."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.agents.games.teams import Networks
from uqrl.core.beliefs import ClassBelief
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number, seed_number
from uqrl.core.streams import Streams
from uqrl.envs.games.seats import Seats
from uqrl.envs.spaces import Spaces, mask_inside
from uqrl.heads.populations import Population


class Member:
    """One member or latent. Keep it for a whole game."""

    def __init__(self, team: Networks, seats: Seats, seed: int) -> None:
        self.team, self._seats, self._random = team, seats, np.random.default_rng(seed)

    def probabilities(
        self, observations: Any, action_masks: Any = None, *, player: int | None = None
    ) -> NDArray[np.float64]:
        """Of each move, for one observation or a batch. An illegal move's is exactly 0.

        Args:
            action_masks: the legal moves, unless the observations are dicts that hold them.
            player: the seat, from 0, in a PettingZoo game. It helps where observations do not
                say it, and is needed where the players' spaces differ.
        """
        return _probabilities(self.team, self._seats, observations, action_masks, player)[0].numpy()

    def act(self, observation: Any, action_mask: Any = None, *, player: int | None = None) -> int:
        """A move drawn from `probabilities`, as the game takes it."""
        chances = self.probabilities(observation, action_mask, player=player)
        if chances.ndim > 1:
            raise UqrlError("act takes one observation. For a batch, use probabilities.")
        move = int(self._random.choice(len(chances), p=chances))
        return move + self._seats.each[(player or 0) % len(self._seats.each)].first_action


class Policy:
    """Get one from `GameRun.policy`."""

    def __init__(self, population: Population, weights: Sequence[Tensor], spaces: Spaces) -> None:
        self._population, self._weights, self._seats = population, weights, Seats(spaces)

    def sample(self, seed: int | None = None) -> Member:
        """The same seed gives the same member. With none, it is a fresh one."""
        seed = int(np.random.default_rng().integers(10**15)) if seed is None else seed
        streams = Streams.start(seed_number(seed), 1)
        team = self._team(streams, 1)
        return Member(
            team.only(int(streams.fork("member").uniform(None) * team.size)), self._seats, seed
        )

    def belief(
        self,
        observations: Any,
        action_masks: Any = None,
        *,
        player: int | None = None,
        draws: int = 64,
    ) -> ClassBelief:
        """Of the members, or of `draws` latents. Its `epistemic` is their disagreement."""
        team = self._team(Streams.start(0, 1), int(number("draws", draws, 1, 1e5, whole=True)))
        return ClassBelief(_probabilities(team, self._seats, observations, action_masks, player))

    def _team(self, streams: Streams, count: int) -> Networks:
        return Networks(
            self._population, self._weights, self._population.members(streams, count), None
        )


@torch.no_grad()
def _probabilities(
    team: Networks, seats: Seats, observations: Any, masks: Any, player: int | None
) -> Tensor:
    if (
        isinstance(observations, list | tuple)
        and observations
        and isinstance(observations[0], dict)
    ):
        observations = {
            key: np.array([each[key] for each in observations]) for key in observations[0]
        }
    if player is None and any(own != seats.each[0] for own in seats.each):
        raise UqrlError("The players' spaces differ, so say whose turn it is with player=.")
    seat = int(number("player", player or 0, 0, max(len(seats.each) - 1, 1), whole=True)) % len(
        seats.each
    )
    if masks is None and mask_inside(observations) is None and seats.whole.masked:
        raise UqrlError("Give the legal moves too, as action_masks.")
    features = torch.from_numpy(seats.features(observations, seat, flagged=player is not None))
    legal, shape = torch.from_numpy(seats.legal(observations, masks, seat)), features.shape[:-1]
    if legal.shape[:-1] not in ((), shape):
        raise UqrlError(
            f"There are {shape.numel()} observations but {legal[..., 0].numel()} masks."
        )
    rows = features.view(-1, features.shape[-1]), legal.view(-1, legal.shape[-1])
    chances = team.everyone(*rows)[0][0, ..., : seats.each[seat].actions].double().exp()
    return (chances / chances.sum(dim=-1, keepdim=True)).view(team.size, *shape, chances.shape[-1])
