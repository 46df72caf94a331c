"""report.html, as written and as a browser shows it."""

import hashlib
import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from report.report_cases import CANCELLING, additive, build, handover, two_stages, with_details

import apportion as ap
from apportion.report.glossary import cited_in

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
RANKING = "The prediction, and what drives it"
NAMES = ["<script>document.title = 1</script>", '"><img src=x>', "$x_$" + "w" * 150]

# The page may run no script itself, so an outer page frames it and writes down what it sees.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre></pre>
<iframe style="width: %dpx; height: 800px" srcdoc="%s" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector('pre').textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: all('img').map(image => image.naturalWidth),
    scripts: all('script').length,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    parts: all('nav a').map(link => page.querySelector(link.hash).textContent),
    text: page.body.innerText,
  })"></iframe>"""


def saved(result, folder):
    result.save(folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def figure_titles(page):
    return re.findall(r"<figcaption><h3>(.*?)</h3>", page)


def test_a_study_of_a_file_leaves_a_full_audit_trail(tmp_path):
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1_000)
    pd.DataFrame(x, columns=["dose", "weight"]).to_csv(draws := tmp_path / "draws.csv", index=False)
    result = ap.analyze(ap.read_draws(draws), lambda rows: rows["dose"], budget=2_000, rng=12345)
    page = saved(result, tmp_path / "out")
    findings, audit = html.unescape(page).split('id="audit"')
    order = [
        "has a mean of",
        "would cut the SD",
        "<img",
        "<table",
        "through its correlation with dose",
        "other measures",
    ]
    assert sorted(order, key=findings.index) == order
    titles = [RANKING, "Indices", "Direct against indirect", "Direction of effect", "Convergence", "Sampler fidelity"]
    assert figure_titles(page) == titles
    for fact in (
        "dose and weight",
        hashlib.sha256(draws.read_bytes()).hexdigest(),
        "<dd>12345</dd>",
        f"numpy {np.__version__}",
        f"{result.runs:,} model runs",
        "Owen (2014). Sobol' indices and Shapley value.",
    ):
        assert fact in audit
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert ap.load(tmp_path / "out") == result


def test_figures_that_would_say_nothing_are_left_out(tmp_path):
    noisy = build({"y": additive(0.3, 0.7) | {"first_full": [0.33, 0.67]}}, margin=0.02)
    assert figure_titles(saved(noisy, tmp_path)) == [RANKING, "Indices"]
    assert figure_titles(saved(two_stages(), tmp_path)) == [RANKING]


@pytest.mark.parametrize(
    ("text", "authors"),
    [
        ("Delta (Borgonovo 2007), as in Plischke, Borgonovo and Smith (2013).", ["Borgonovo", "Plischke"]),
        ("The index (Borgonovo and others 2024).", ["Borgonovo,"]),
        ("Owen (1997) and Smith 2013.", []),
    ],
)
def test_only_cited_papers_are_listed(text, authors):
    found = cited_in(text)
    assert len(found) == len(authors)
    assert all(map(str.startswith, found, authors))


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
@pytest.mark.parametrize("width", [380, 1200])
def test_a_browser_shows_every_figure_and_every_name_as_text(tmp_path, width):
    outputs = handover([f"c[{t}]" for t in range(8)]) | {NAMES[1]: CANCELLING}
    result = with_details(build(outputs, inputs=NAMES, files={NAMES[0]: "0" * 64}, method=NAMES[1], notes=tuple(NAMES)))
    (probe := tmp_path / "probe.html").write_text(PROBE % (width, html.escape(saved(result, tmp_path))), "utf-8")
    # Chromium's sandbox does not start as root or in most containers.
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path / 'user'}"]
    run = subprocess.run(
        [CHROMIUM, *options, "--dump-dom", probe.as_uri()], capture_output=True, check=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", run.stdout.decode())[1]))
    assert seen["parts"] == ["Findings", "Figures", "Audit trail"]
    assert len(seen["images"]) == 6
    assert min(seen["images"]) > 500
    assert (seen["overflow"], seen["scripts"], seen["fetched"]) == (0, 0, 0)
    assert all(name in seen["text"] for name in NAMES)
