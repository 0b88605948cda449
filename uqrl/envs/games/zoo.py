"""Users' PettingZoo games, stepped one after another on the host."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.envs.games.arena import Arena, Turn
from uqrl.envs.games.seats import Seats
from uqrl.envs.gym_batch import EnvironmentFailure
from uqrl.envs.spaces import MASK_KEY, Spaces, mask_inside

LONGEST_GAME = 10_000


@contextmanager
def guarded(when: str) -> Iterator[None]:
    try:
        yield
    except EnvironmentFailure:
        raise
    except Exception as error:
        raise EnvironmentFailure.because(error, when) from error


class ZooArena(Arena):
    """Players who leave are stepped out. A truncated game is simply over."""

    chances = 1
    masked = False  # until a mask is seen

    def __init__(self, make: Callable[[], Any], spaces: Spaces, device: torch.device) -> None:
        self._make, self._seats, self.device = make, Seats(spaces), device
        self._envs: list[Any] = []
        self.players = len(self._seats.each)

    def moves(self, player: int) -> Sequence[str]:
        own = self._seats.each[player]
        return [str(own.first_action + action) for action in range(own.actions)]

    def start(self, uniforms: Tensor, unseated: Tensor | None = None) -> None:
        self._envs += [self._make() for _ in range(len(self._envs), len(uniforms))]
        if len({id(env.unwrapped) for env in self._envs}) < len(self._envs):
            raise UqrlError("The game's function returned the same game twice. Make a new one.")
        self._seat_of = {name: seat for seat, name in enumerate(self._envs[0].possible_agents)}
        self._unseated = [False] * len(uniforms) if unseated is None else unseated.tolist()
        with guarded("on reset"):
            for env, (unit,) in zip(self._envs, uniforms.tolist(), strict=False):
                env.reset(seed=int(unit * 2**31))
            self._live = [game for game in range(len(uniforms)) if self._goes_on(game)]
        if len(self._live) < len(uniforms):
            raise EnvironmentFailure("The game is over before its first move.")
        self._turns = 0

    def turn(self) -> Turn | None:
        if not self._live:
            return None
        if (turns := self._turns) >= LONGEST_GAME:
            raise EnvironmentFailure(
                f"A game has not ended after {turns:,} moves. It must terminate, or be truncated."
            )
        rows = []
        for game in self._live:
            env = self._envs[game]
            with guarded(f"at move {turns + 1}, on the turn of {env.agent_selection}"):
                seat, seen = self._seat_of[env.agent_selection], env.observe(env.agent_selection)
                mask = env.infos[env.agent_selection].get(MASK_KEY)
                self.masked |= mask is not None or mask_inside(seen) is not None
                legal = self._seats.legal(seen, mask, seat)
                features = self._seats.features(seen, seat, flagged=not self._unseated[game])
            rows.append((game, seat, legal, features))
        columns = (
            torch.from_numpy(np.array(part)).to(self.device) for part in zip(*rows, strict=True)
        )
        return Turn(*columns)

    def move(self, actions: Tensor) -> Tensor:
        rewards, live = np.zeros((len(self._live), self.players), np.float32), []
        self._turns += 1
        with guarded(f"at move {self._turns}"):
            for row, game, action in zip(rewards, self._live, actions.tolist(), strict=True):
                env = self._envs[game]
                env.step(action + self._seats.each[self._seat_of[env.agent_selection]].first_action)
                for name, reward in env.rewards.items():
                    row[self._seat_of[name]] = reward
                live += [game] * self._goes_on(game)
            if not np.isfinite(rewards).all():
                raise UqrlError("A reward is NaN or infinite.")
        self._live = live
        return torch.from_numpy(rewards).to(self.device)

    def describe(self, player: int) -> str:
        env = self._envs[0]
        if not self._live:
            return "The game is over."
        if getattr(env, "render_mode", None) == "ansi":
            with guarded("to render"):
                return str(env.render())
        seen = env.observe(env.possible_agents[player])
        seen = np.asarray(seen.get("observation", seen) if isinstance(seen, dict) else seen)
        return f"You see:\n{np.moveaxis(seen, -1, 0) if seen.ndim == 3 else seen}"

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _goes_on(self, game: int) -> bool:
        env = self._envs[game]
        for _ in range(self.players + 1):
            if not env.agents:
                return False
            if not (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
                return True
            env.step(None)
        raise UqrlError("A player who is done stays in the game. Its step needs _was_dead_step.")
