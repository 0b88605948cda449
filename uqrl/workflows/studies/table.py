"""The built-in studies, by name."""

from pathlib import Path

from uqrl.core.registry import Registry

STUDIES = Registry(
    "study",
    {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))},
)
