"""A trained agent's episodes, as an animated GIF."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from uqrl.agents.agent import Agent
from uqrl.agents.run import Run
from uqrl.core.errors import UqrlError
from uqrl.core.storage import replacing, require_new
from uqrl.envs.gym_batch import Env, EnvironmentFailure, mask_reader

_EPISODES, _MOST_FRAMES, _WIDEST = 5, 600, 640
_PAUSE_MS = 900  # on each episode's last frame


def record(
    run: Run, path: Path, *, env_options: Mapping[str, Any] | None = None, seed: int = 0
) -> Path:
    """Save five greedy episodes, or their first 600 frames, taking the run's seeds in turn."""
    path = path if path.suffix else path.with_suffix(".gif")
    if path.suffix.lower() != ".gif":
        raise UqrlError(f"Episodes are recorded as a GIF, so {path} must end in .gif.")
    require_new(path)
    source, summary = run.source(env_options=env_options), run.summary()
    seeds = summary["seed"][~summary["diverged"]].tolist() or [0]
    (env,) = source.copies(1)
    # A user's function may take no options, so it chooses its render mode itself.
    if source.recipe.name and "rgb_array" in env.metadata.get("render_modes", ()):
        (env,) = source.copies(1, render_mode="rgb_array")
    if env.render_mode != "rgb_array":
        raise UqrlError(
            f'{source.recipe.label} cannot be drawn: it has no render_mode="rgb_array".'
        )
    frames: list[Image.Image] = []
    durations: list[float] = []
    with closing(env):
        for episode in range(_EPISODES):
            agent = run.agent(seeds[episode % len(seeds)])
            shots = list(islice(_frames(env, agent, seed + episode), _MOST_FRAMES - len(frames)))
            step_ms = max(1000 / (env.metadata.get("render_fps") or 10), 20)
            frames += shots
            durations += [*[step_ms] * (len(shots) - 1), _PAUSE_MS][: len(shots)]
    with replacing(path) as draft:
        frames[0].save(
            draft, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )
    return path


def _frames(env: Env, agent: Agent, seed: int) -> Iterator[Image.Image]:
    read_mask = mask_reader(env)
    try:
        observation, info = env.reset(seed=seed)
        state, reward, done = None, None, False
        while True:
            frame = Image.fromarray(np.asarray(env.render()))
            frame.thumbnail((_WIDEST, _WIDEST))
            yield frame.quantize()
            if done:
                return
            masks = read_mask(observation, info)
            action, state = agent.predict(observation, state, reward=reward, action_masks=masks)
            observation, paid, terminated, truncated, info = env.step(action)
            reward, done = float(paid), terminated or truncated
    except Exception as error:
        raise EnvironmentFailure.because(error, "while recording") from error
