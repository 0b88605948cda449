"""The vocabulary of maps, shared by environments and plots."""

CELL_NAMES = {
    ".": "floor",
    "S": "start",
    "G": "goal",
    "#": "wall",
    "X": "pit",
    "~": "wind",
    "!": "hazard",
}
CELL_COLOURS = {
    ".": (241, 239, 233),
    "S": (214, 210, 199),
    "G": (143, 209, 158),
    "#": (150, 154, 160),
    "X": (58, 46, 52),
    "~": (184, 219, 242),
    "!": (250, 208, 140),
}
AGENT_COLOUR = (200, 62, 42)

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The (row, column) change of each action: up, right, down, left."""
ARROWS = "^>v<"
