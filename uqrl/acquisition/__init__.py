"""Choosing what to label, or to try, next."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.acquisition.campaigns.campaign import Campaign
    from uqrl.acquisition.campaigns.parameters import Choice, Float, Int
    from uqrl.acquisition.loop import LabelingLoop
    from uqrl.acquisition.selection import select

__all__ = ["Campaign", "Choice", "Float", "Int", "LabelingLoop", "select"]
__getattr__ = on_first_use(
    __name__,
    {"Campaign": "campaigns.campaign", "LabelingLoop": "loop", "select": "selection"}
    | dict.fromkeys(("Choice", "Float", "Int"), "campaigns.parameters"),
)
