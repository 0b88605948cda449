"""Games with turns: ours as tensors, and any of PettingZoo's."""
