"""One self-contained HTML page, with its figures as files beside it."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from uqrl.core.errors import UqrlError
from uqrl.core.storage import replacing, write_text

_SIGNATURE = '<meta name="generator" content="uqrl">'
_LOOK: Any = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "uqrl", "text.usetex": False}
_LARGEST_INLINE_SVG = 250_000  # bytes; a larger drawing goes into the page as its PNG
_DPI = 160
_FORMATS: Any = {"svg": {"metadata": {"Date": None}}, "png": {"pil_kwargs": {"compress_level": 1}}}


@dataclass(frozen=True)
class Table:
    """Rows of cells. A cell is text, or a figure and the small print under it."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Sequence[str]]]
    folded: bool = False


@dataclass(frozen=True)
class Section:
    """`name` is the section's anchor, and goes into its figures' file names."""

    name: str
    title: str
    text: str
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = field(default_factory=list)


def require_free(path: Path) -> None:
    """An error unless `path` is new, or is a page that we wrote."""
    if path.exists() and (path.is_dir() or _SIGNATURE.encode() not in path.read_bytes()):
        raise UqrlError(f"{path} exists, and is not a uqrl report. Choose another name.")


def figure_files(path: Path) -> set[str]:
    """The names of the files that belong to the page at `path`, if there is one."""
    page = path.read_text(encoding="utf-8") if path.exists() else ""
    return {f"{path.stem}-{end}" for end in re.findall(r'data-figure="([\w.-]+)"', page)}


def write_page(
    path: Path, title: str, lead: str, warnings_: Sequence[str], sections: Iterable[Section]
) -> None:
    """Write the page and an SVG and a PNG of each figure, in place of an earlier page's.

    `sections` may be lazy, so that their figures are made in the page's style.
    """
    require_free(path)
    stale = figure_files(path)
    files: dict[str, bytes] = {}
    shown = []
    with rc_context(_LOOK), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser has fonts that matplotlib lacks
        for section in sections:
            pictures = []
            for number, figure in enumerate(section.figures, start=1):
                name = section.name if len(section.figures) == 1 else f"{section.name}-{number}"
                png, svg = _rendered(figure, "png"), _rendered(figure, "svg")
                files |= {f"{path.stem}-{name}.png": png, f"{path.stem}-{name}.svg": svg}
                kind, data = ("svg+xml", svg) if len(svg) <= _LARGEST_INLINE_SVG else ("png", png)
                source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
                pictures.append({"name": name, "source": source, "inches": figure.get_figwidth()})
            shown.append((section, pictures))
    if taken := [name for name in files if name not in stale and path.with_name(name).exists()]:
        raise UqrlError(
            f"{path.with_name(taken[0])} exists already. Choose another name for the page."
        )

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("uqrl.report", "."), autoescape=True, trim_blocks=True
    )
    about = {"title": title, "lead": lead, "warnings": warnings_, "stem": path.stem}
    write_text(path, pages.get_template("page.html").render(about, sections=shown))
    for name, data in files.items():
        with replacing(path.with_name(name)) as draft:
            draft.write_bytes(data)
    for name in stale - files.keys():
        path.with_name(name).unlink(missing_ok=True)


def _rendered(figure: Figure, kind: str) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=kind, dpi=_DPI, **_FORMATS[kind])
    figure.set_layout_engine(None)  # it is laid out now, and doing so again is slow
    return data.getvalue()
