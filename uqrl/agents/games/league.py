"""Rounds of games and updates, against the learner itself, its past or a fixed opponent."""

from dataclasses import replace

import torch
from torch import Tensor

from uqrl.agents.games.matches import Cast, play, returns
from uqrl.agents.games.ppo import PPO
from uqrl.agents.games.settings import IETSettings, PlaySettings
from uqrl.agents.games.teams import Team
from uqrl.agents.learner import blown_up
from uqrl.core.devices import require_memory
from uqrl.core.rows import totals
from uqrl.core.streams import Streams
from uqrl.core.tensors import sections
from uqrl.envs.games.sources import GameSource

_ROUNDS = 1000  # that a budget is cut into, while batches stay within their bounds
_UNSEATED = 0.25  # so that a policy also works for callers who do not say the seat


def sized(settings: PlaySettings, source: GameSource, steps: int) -> PlaySettings:
    """With the sizes that were left out. Where observations are few, more moves cost little."""
    most = 2**15 if source.views else 2**11 if source.make else 2**13
    batch = settings.batch_size or max(min(steps // _ROUNDS, most), 512, 8 * source.length)
    part = settings.minibatch_size or (batch if source.views else max(batch // 8, 256))
    epochs = settings.epochs or (3 if source.views or source.make else 1)  # by what a move costs
    settings = replace(settings, batch_size=batch, minibatch_size=part, epochs=epochs)
    if settings.gae_lambda is None:  # values stand for the future only if nothing is forgotten
        settings = replace(settings, gae_lambda=1 if source.make else 0.2)
    if isinstance(settings, IETSettings) and not settings.members:
        return replace(settings, members=2 if source.views else 8)
    return settings


class League:
    """All seeds take each round together, and each plays about `batch_size` moves in it.

    Args:
        opponent: if given, it takes every seat but one in every game.
    """

    def __init__(
        self,
        settings: PlaySettings,
        source: GameSource,
        streams: Streams,
        opponent: Team | None = None,
    ) -> None:
        assert settings.batch_size
        spaces, seeds, self._batch = source.spaces, len(streams), settings.batch_size
        size = 16 * spaces.inputs * (not source.views) + 24 * spaces.actions + 400
        require_memory(
            seeds * self._batch * size, streams.device, "Use fewer seeds, or a smaller batch_size."
        )
        self.arena, self._streams, self._opponent = source.arena(streams.device), streams, opponent
        self.learner = PPO(settings, spaces, self.arena.game, streams.fork("weights"))
        self.steps, self.games = streams.keys.new_zeros(2, seeds)
        self.rounds = torch.zeros((), dtype=torch.int64)
        self._lengths = torch.full_like(self.steps, source.length, dtype=torch.float32)
        slots = settings.snapshots if settings.past else 0
        self._past = [t[:, None].repeat_interleave(slots, dim=1) for t in self.learner.weights]

    def state(self) -> dict[str, Tensor]:
        log = {
            "steps": self.steps,
            "games": self.games,
            "rounds": self.rounds,
            "lengths": self._lengths,
        }
        past = {str(index): tensor for index, tensor in enumerate(self._past)}
        return sections(learner=self.learner.state(), log=log, past=past)

    def diverged(self) -> Tensor:
        return blown_up(self.learner.weights)

    @torch.no_grad()
    def round(self, budget: int) -> Tensor:
        """Play and learn. Gives each seed's mean return in each seat; NaN if it sat this out."""
        learner, settings, number = self.learner, self.learner.settings, int(self.rounds)
        streams = self._streams.branch(torch.full_like(self.steps, number))
        progress = min(number * self._batch / budget, 1)
        wanted = min((number + 1) * self._batch, budget) - self.steps
        counts = (wanted / self._lengths).ceil().long().clamp_min(0)
        means = self._lengths.new_full((len(counts), self.arena.players), torch.nan)
        if counts.any():
            members = learner.population.members(
                streams.fork("members"), getattr(settings, "members", 1)
            )
            rival = self._opponent or self._past_team(members, progress, streams)
            teams = [learner.team(members), *filter(None, [rival])]
            share, alone = (1, 0) if self._opponent else (settings.past, 1)
            cast = Cast.of(streams, counts, self.arena.players, share, alone)
            moves = play(self.arena, teams, cast, hide_seats=0 if self._opponent else _UNSEATED)

            won = returns(moves)
            means = torch.stack(
                [totals(cast.seeds, seat, len(counts)) / counts for seat in won.T], 1
            )
            learner.settle_units(won, cast.seeds, means)
            played = cast.seeds[torch.cat([move.turn.games for move in moves])].bincount(
                minlength=len(counts)
            )
            if len((samples := learner.samples(moves, cast.seeds)).owners):
                learner.update(samples, members, number + 1, progress, streams.fork("minibatches"))
            self._lengths.copy_(
                torch.where(counts > 0, self._lengths.lerp(played / counts, 0.5), self._lengths)
            )
            self.steps += played
            self.games += counts
        self.rounds += 1
        return means.float()

    def _past_team(self, members: Tensor, progress: float, streams: Streams) -> Team | None:
        """A snapshot for each seed. A slot follows the learner until its share of training ends."""
        if not (slots := self._past[0].shape[1]):
            return None
        current = min(int(progress * slots), slots - 1)
        for past, weights in zip(self._past, self.learner.weights, strict=True):
            past[:, current] = weights
        picks = (streams.fork("past").uniform(None) * max(current, 1)).long()
        seeds = torch.arange(len(picks), device=picks.device)
        return self.learner.team(members, [past[seeds, picks] for past in self._past])
