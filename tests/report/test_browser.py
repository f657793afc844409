"""The report in a real browser, at the width of a phone."""

import shutil

import pytest

import posterity

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"width": 360, "height": 740}
HOSTILE = '"><img src=x onerror=alert(1)></script>' + "W" * 80

GROUPS = """data { int N; int J; array[N] int g; vector[N] y; } // </pre><script>alert(1)</script>
parameters { vector[J] a; real<lower=0> s; } model { a ~ normal(0, 5); s ~ normal(0, 1); y ~ normal(a[g], s); }"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


def calibration(standards):
    return posterity.calibrate(standards, {HOSTILE: [0.5, 0.52], "b": 1.0}, limit=0.3, draws=500, seed=1)


def groups(standards):
    table = standards.with_name("groups.csv")
    table.write_text("g,<script>\n" + "".join(f"{name},{y}\n" for name in ("<b>", "W" * 80) for y in (1, 2, 4)))
    return posterity.stan(GROUPS).fit(table, column={"y": "<script>"}, set={"J": 2}, seed=1)


@pytest.mark.parametrize("make", [calibration, groups])
def test_the_page_is_offline_quiet_and_narrow(browser, make, standards, tmp_path):
    path = make(standards).report(tmp_path / "report.html")
    page, requests, complaints = browser.new_page(viewport=PHONE, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda message: complaints.append(message))
    page.goto(path.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    images = page.evaluate(
        "[...document.images].map(image => [image.naturalWidth, image.getBoundingClientRect().right])"
    )
    assert len(images) > 8 and all(width > 100 and right <= PHONE["width"] for width, right in images)
    assert "<script>" in page.inner_text("body") and page.locator("script, b, [onerror]").count() == 0
    assert page.pdf().startswith(b"%PDF")
