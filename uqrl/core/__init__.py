"""Beliefs, risk measures, devices, random streams, storage and errors."""
