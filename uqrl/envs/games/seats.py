"""What each player of a game sees and can do, and how one network takes it all."""

from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from uqrl.core.errors import UqrlError
from uqrl.envs.spaces import Spaces, mask_inside


class Seats:
    """Observations and masks are padded to the widest, and a flag for each seat follows.

    Built-in games have no seats, since their observations say all that matters.
    """

    def __init__(self, whole: Spaces) -> None:
        self.whole = whole
        self.each = [Spaces(**own) for own in whole.seats] if whole.seats else [whole]

    @staticmethod
    def joined(pairs: dict[Any, tuple[Any, Any]]) -> Spaces:
        """From each player's observation space and action space."""
        for name, (_, actions) in pairs.items():
            if not isinstance(actions, spaces.Discrete):
                kind = "continuous" if isinstance(actions, spaces.Box) else "not discrete"
                raise UqrlError(
                    f"The actions of {name} are {kind}: {actions}. Self-play needs Discrete ones."
                )
        each = [Spaces.of(*pair) for pair in pairs.values()]
        width = max(own.inputs for own in each) + len(each)
        layout = {"kind": "box", "shape": [width], "scale": 1}
        most = max(own.actions for own in each)
        return Spaces(layout, most, seats=[asdict(own) for own in each])

    def features(self, observations: Any, seat: int, *, flagged: bool) -> NDArray[np.float32]:
        """Of one observation or a batch, as the game gives them or without their masks."""
        own, layout = self.each[seat], self.each[seat].layout
        keys = [key for key, _ in layout.get("parts", ())]
        if isinstance(observations, dict) and not keys:
            observations = observations.get("observation")
        elif not isinstance(observations, dict) and keys == ["observation"]:
            observations = {"observation": observations}
        encoded = own.encode(observations, one_hot=True)
        features = np.zeros((*encoded.shape[:-1], self.whole.inputs), np.float32)
        features[..., : own.inputs] = encoded
        if flagged and self.whole.seats:
            features[..., seat - len(self.each)] = 1
        return features

    def legal(self, observations: Any, masks: Any, seat: int) -> NDArray[np.bool_]:
        """With no masks, beside the observations or inside them, every move is legal."""
        own, masks = self.each[seat], mask_inside(observations) if masks is None else masks
        given = np.ones(own.actions, bool) if masks is None else own.encode_mask(masks)
        if not given.any(axis=-1).all():
            raise UqrlError("An action mask has no legal move.")
        legal = np.zeros((*given.shape[:-1], self.whole.actions), bool)
        legal[..., : own.actions] = given
        return legal
