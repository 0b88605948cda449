"""The colours of map cells, shared by rendered frames and plots."""

CELL_COLOURS = {
    ".": (241, 239, 233),
    "S": (214, 210, 199),
    "G": (143, 209, 158),
    "#": (120, 124, 130),
    "X": (58, 46, 52),
    "~": (184, 219, 242),
    "!": (250, 208, 140),
}
AGENT_COLOUR = (200, 62, 42)
