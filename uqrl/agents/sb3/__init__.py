"""Stable-Baselines3 both ways: its algorithms as learners, and our worlds as a `VecEnv`."""
