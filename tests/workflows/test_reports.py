import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import uqrl
from tests import worlds
from uqrl.core.cells import AGENT_COLOUR
from uqrl.workflows.films import record
from uqrl.workflows.reports import maps, training

HOSTILE = '<script>document.title="run"</script> $\\frac{$ & _x'


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def test_a_studys_page_shows_everything_from_one_file_and_runs_nothing(browser):
    table = uqrl.study(
        title=HOSTILE,
        agent="safe-explorer",
        env=HOSTILE,
        envs={HOSTILE: {"env": "cliff-falls"}},
        vary={"risk": ["mean", "cvar:0.1"], "optimism": [1, 2]},
        shifts={HOSTILE: {"wind": 0.5}},
        seeds=3,
        steps=200,
        eval_every=100,
        out="study",
    )
    shutil.copy("study/report.html", "alone.html")
    page, requests, complaints = browser.new_page(viewport={"width": 420, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(Path("alone.html").resolve().as_uri())

    assert (page.title(), page.inner_text("h1"), page.inner_text("caption")) == (HOSTILE,) * 3
    assert (page.locator("script").count(), complaints) == (0, [])
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    sections = page.eval_on_selector_all("section", "all => all.map(s => s.id)")
    figures = ["frontier", "sweep", "shifts", "learning", "greedy", "falls", "returns", "maps"]
    assert sections == ["results", *figures, "comparisons"]
    widths = page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)")
    assert len(widths) == len(figures)
    assert min(widths) > 200
    assert page.evaluate("document.documentElement.scrollWidth") == 420
    falls = page.locator("#results tbody td").nth(1).inner_text().split()[0]
    assert float(falls) == pytest.approx(table["falls"][:3].mean(), rel=0.005)
    links = page.eval_on_selector_all("figcaption a", "all => all.map(a => a.getAttribute('href'))")
    assert {Path("study", link) for link in links} == set(Path("study").glob("report-*"))


def test_runs_are_told_apart_and_users_code_is_not_needed():
    for out, keys in {"a": {}, "b": {}, "c": {"gamma": 0.5, "steps": 40}}.items():
        uqrl.train("dqn", "deep-sea", out=out, **{"steps": 30} | keys)
    uqrl.train("dqn", worlds.Corridor, steps=30, out="d")
    text = uqrl.write_report("a", "b", "c", "d").read_text(encoding="utf-8")
    for name in (
        "gamma 0.99, steps 30 (a)",
        "steps 30 (b)",
        "gamma 0.5, steps 40<",
        "your own code",
    ):
        assert name in text


def test_a_report_replaces_only_an_earlier_report():
    uqrl.train("dqn", "cliff-falls", steps=100, out="cliff")
    uqrl.train("dqn", "deep-sea", steps=3, out="sea")
    Path("page-notes.png").write_text("mine")
    uqrl.write_report("cliff", out="page.html")
    assert Path("page-maps.svg").exists()
    uqrl.write_report("sea", out="page.html")
    assert sorted(p.name for p in Path().glob("page-*.png")) == [
        "page-notes.png",
        "page-returns.png",
    ]
    Path("page.html").write_text("mine")
    with pytest.raises(uqrl.UqrlError, match="not a uqrl report"):
        uqrl.write_report("sea", out="page.html")


def test_the_figures_hold_the_runs_numbers():
    table = uqrl.study(agent="safe-explorer", env="cliff-rewards", seeds=3, steps=2000, out="study")
    study = uqrl.load("study")
    (line,) = training.cumulative_falls(study).figures[0].axes[0].lines
    ended = study.finished()[0].run.episodes().groupby("seed")["cost"].sum().mean()
    assert line.get_xydata()[[0, -1]].tolist() == [[0, 0], [2000, pytest.approx(ended)]]
    assert table["mean"].tolist() == pytest.approx([5.25] * 3)
    returns = study.finished()[0].scores.returns
    assert returns["return"].tolist() == [-9, -4, 1, 6]
    assert returns["probability"].iloc[-1] == pytest.approx(0.95**3)
    heat = maps._row(study.finished()[0]).heat
    exact = (25 * 0.05 * 0.95 * (1 + 0.99**2 + 0.99**4)) ** 0.5
    assert heat["exact sd"][5] == pytest.approx(exact)
    assert heat["aleatoric sd"][5] == pytest.approx(exact, rel=0.2)
    assert np.isnan(heat["exact sd"][9:]).all()


def test_a_gif_follows_the_greedy_policy():
    run = uqrl.train("safe-explorer", "gridworld", env_options={"grid": "S..G"}, steps=200)
    with Image.open(record(run, Path("film"))) as film:
        places = []
        for frame in range(film.n_frames):
            film.seek(frame)
            agent = (np.asarray(film.convert("RGB")) == AGENT_COLOUR).all(axis=-1)
            places.append(int(agent.nonzero()[1].mean() * 4 // film.width))
    assert places == [0, 1, 2, 3] * 5
    with pytest.raises(uqrl.UqrlError, match="already exists"):
        record(run, Path("film.gif"))
    with pytest.raises(uqrl.UqrlError, match="render_mode"):
        record(uqrl.train("dqn", worlds.Corridor, steps=5), Path("other.gif"))
