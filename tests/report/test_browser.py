"""The page in a real browser, which is offline and loads only the local file."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from demo.test_demo import test_an_agent_on_a_bad_day as bad_day

from trio_llm_harness import reply
from trio_llm_harness._report import picture, write_page

from .conftest import draw

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\"> &amp; $data ${x} \u2028 \ud800"
SHOWN = MARKUP.replace("\ud800", "\\ud800")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, path):
    """Opens a page of pictures. It must raise nothing, log nothing and fetch nothing."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    page.set_default_timeout(120_000)
    seen = []
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("console", lambda message: seen.append(message.text))
    page.on("request", lambda request: seen.append(request.url))

    def open_page(*pictures, **options):
        write_page(path, pictures, **options)
        page.goto(path.as_uri())
        page.locator(".body").first.wait_for()
        return page

    yield open_page
    page.close()
    assert seen == [path.as_uri()]


def drawn(test, **options):
    """Playwright keeps an asyncio loop running in this thread, so the harness gets another."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(draw, test, **options)
    return future.result()


def test_the_demo_by_mouse_and_keyboard(show):
    page = show(drawn(lambda harness: bad_day(harness, harness.llm)))
    chart = page.locator(".chart")
    titles = chart.locator(".bar[title]").evaluate_all("bars => bars.map(bar => bar.title)")
    assert titles[:3] == ["back-off 20 s", "held 60 s", "back-off 1 s"]
    assert [chart.locator(f".mark.{kind}").count() for kind in ("failed", "cut", "interrupted")] == [1, 1, 1]
    assert page.locator(".scroller").evaluate("box => box.scrollWidth <= box.clientWidth")

    page.get_by_role("button", name="request #3").click()
    assert "Oslo: -3 C, snow" in page.locator(".panel .is-tool").last.inner_text()
    assert page.locator("dd.is-reply").text_content() == "Yes, "
    page.keyboard.press("Space")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator("dd.is-reply").text_content() == "Yes, it is snowing."
    assert page.get_by_role("button", expanded=True).locator(".label").inner_text() == "request #4"


def test_marks_keep_their_order_and_never_overlap(show):
    async def test(harness):
        for gap in (0, 0, 1e-6, 0.001, 0, 7200, 0.002, 10 * 86400):
            harness.timeline.note("here")
            await harness.advance(gap)
        harness.timeline.note("here")

    page = show(drawn(test))
    assert page.locator(".gap").all_inner_texts() == ["+1 µs", "+1 ms", "+2 h", "+2 ms", "+10 days"]
    for selector in (".lane-note .mark", ".lane-advance .mark", ".axis .track > *"):
        boxes = page.locator(selector).evaluate_all("all => all.map(n => n.getBoundingClientRect().toJSON())")
        assert len(boxes) > 5
        assert all(a["right"] <= b["left"] + 0.1 for a, b in itertools.pairwise(boxes))
    assert page.locator(".instant, .gap").evaluate_all(
        "all => all.every(n => n.scrollWidth <= n.clientWidth)"
    )


def test_text_stays_text(show):
    async def test(harness):
        harness.timeline.note(MARKUP)
        llm = harness.new_llm(MARKUP)
        llm.push(reply.text(MARKUP))
        await llm.client.generate(MARKUP)

    page = show(drawn(test, status="failed", message=MARKUP, name=MARKUP), title=MARKUP)
    page.locator(".lane-request").click()
    for selector in ("h1", ".name", ".message", ".lane-note .caption", "dd.is-user", "dd.is-reply"):
        assert page.locator(selector).text_content() == SHOWN
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_a_large_run_opens_its_failure_and_draws_the_rest_on_demand(show):
    async def test(harness):
        harness.llm.always("ok")
        harness.start(harness.stub(name="waits"))
        for _ in range(500):
            await harness.llm.client.generate("hi")

    passes = [picture(f"test_{n}", "passed", None) for n in range(2000)]
    page = show(*passes, drawn(test, status="failed", message="why"))
    assert page.locator("#counts > *").all_inner_texts() == ["1 failed", "2,000 passed"]
    assert page.locator(".body").count() == 1
    assert "entries are left out here" in page.locator(".test:first-child .lane-skip").text_content()
    page.locator(".scroller").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    page.wait_for_function("() => document.querySelector('.scroller').scrollLeft > 0")
    assert 0 < page.locator(".lane-request .mark.done").last.bounding_box()["x"] < 1280
    page.locator("input[aria-label='Filter by name']").fill("TEST_1234")
    page.locator(".test:not([hidden]) > summary").click()
    assert page.locator(".test:not([hidden]) .body").inner_text() == "There is no timeline."
