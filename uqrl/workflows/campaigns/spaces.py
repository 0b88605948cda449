"""Space files."""

from pathlib import Path
from typing import Any

from uqrl.acquisition.campaigns.plan import Plan
from uqrl.core.errors import UqrlError
from uqrl.core.settings import setting_name
from uqrl.core.toml import read_toml
from uqrl.data.columns import typed
from uqrl.data.tables import read_table

_TOP_KEYS = ("objectives", "limits", "outcomes", "risk", "candidates", "acquisition", "surrogate")


def read_space(path: Path, defaults: dict[str, Any], changes: dict[str, Any]) -> Plan:
    """The file's keys, over `defaults` and under `changes`. `candidates` is a table beside it."""
    keys = read_toml(path, "space", "Put texts in quotes")
    keys = defaults | {setting_name(key): value for key, value in keys.items()} | changes
    try:
        if isinstance(parameters := keys.get("parameters"), dict):
            for key in _TOP_KEYS:
                if key in parameters and (
                    key == "objectives" or not isinstance(parameters[key], dict)
                ):
                    raise UqrlError(f"Move {key} above the [parameters] line.")
        if "candidates" in keys:
            if not isinstance(keys["candidates"], str):
                raise UqrlError('candidates is the name of a table, such as "catalogue.csv".')
            keys["candidates"] = _whole_where_it_can_be(
                typed(read_table(path.parent / keys["candidates"]))
            )
        (plan := Plan.of(keys)).require_room()
    except UqrlError as error:
        raise UqrlError(f"{path}: {error}") from None
    return plan


def _whole_where_it_can_be(table: Any) -> Any:
    floats = table.select_dtypes("float")
    whole = ((floats % 1 == 0) & (floats.abs() < 2**53)).all()
    return table.astype(dict.fromkeys(floats.columns[whole], "int64"))
