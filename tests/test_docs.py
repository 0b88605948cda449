import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda p: p.name)
def test_a_pages_python_runs(page):
    Path("page.py").write_text(snippets(page), encoding="utf-8")
    result = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_prints_the_optimum_and_draws_the_routes():
    demo = [sys.executable, ROOT / "examples/demo.py", "100"]
    assert "4.864" in subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    assert Path("runs/demo-routes.png").stat().st_size > 10_000


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/label_*.py")), ids=lambda p: p.name)
def test_a_labeling_example_ends_with_a_good_model(example):
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert float(re.findall(r"labels: ([\d.]+)%", printed.stdout)[-1]) > 80


def test_a_head_from_one_file_serves_a_loop_a_campaign_and_an_agent():
    script = [sys.executable, ROOT / "examples/own_head.py"]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    errors = [float(line.split()[-1]) for line in printed.splitlines()]
    assert len(errors) == 3 and max(errors) < 0.1


def test_the_segmentation_example_scores_each_method():
    script = [sys.executable, ROOT / "examples/segmentation.py", "10"]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"pavpu 0\.\d", printed)) == 6 and Path("segmentation.png").exists()


def test_the_reference_is_what_the_code_says():
    made = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert made == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run make reference"
