"""Choosing what to label next."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.acquisition.loop import LabelingLoop
    from uqrl.acquisition.selection import select

__all__ = ["LabelingLoop", "select"]
__getattr__ = on_first_use(__name__, {"LabelingLoop": "loop", "select": "selection"})
