"""The page, in a real browser."""

import math
import random
import shutil
from itertools import combinations
from urllib.parse import quote, urlsplit

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM_PATH is None, reason="chromium is not on PATH")

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser, server):
    """A page that fails the test on a script error, a Content-Security-Policy violation or a non-local request."""
    errors = []

    def record_policy_violation(message):
        if "Policy" in message.text:
            errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            errors.append(request.url)

    browser_page = browser.new_page(base_url=server.url, viewport={"width": 1280, "height": 760})
    browser_page.set_default_timeout(TIMEOUT_MS)
    browser_page.on("pageerror", lambda error: errors.append(error))
    browser_page.on("console", record_policy_violation)
    browser_page.on("request", record_external_request)
    yield browser_page
    browser_page.close()
    assert errors == []


def mock_many_tasks(page):
    """Mock the API for 1,000 tasks, each with about 20 sources: a family of 400, 60 smaller ones, and some in none."""
    rng = random.Random(0)
    names = [f"market {number:04}" for number in range(1000)]
    shuffled_tasks = iter(rng.sample(range(1000), 1000))
    family_sizes = [400, 90, 60, 40] + [12] * 12 + [4] * 45
    families = [sorted(next(shuffled_tasks) for _ in range(size)) for size in family_sizes]
    family_by_task = {task: family for family in families for task in family}
    flows = [
        {"source": source, "target": target, "similarity": rng.random() / 2}
        for target in range(1000)
        for source in {*rng.choices(family_by_task.get(target, [0]), k=16), *rng.sample(range(1000), 4)} - {target}
    ]
    task_fields = {"examples": 90, "unlabelled": 0, "tags": {}, "score": 0.8, "score_alone": 0.7, "status": "student"}
    labels = [{"label": label, "concept": label} for label in ("positive", "negative", "negative")]
    responses = {
        "tasks": [{"name": name, **task_fields} for name in names],
        "map": {"tasks": names, "families": families, "flows": flows},
        "sources": [
            {"name": name, "verdict": "forbidden", "similarity": None, "rules": ["owners"]} for name in names[500:]
        ],
        "contested-terms": ["loud"],
        "polarities": {
            "term": "loud",
            "polarities": [{"task": name, "strength": 0.5, "support": 9, **rng.choice(labels)} for name in names],
        },
    }

    def fulfill_request(route):
        endpoint = urlsplit(route.request.url).path.removeprefix("/api/")
        route.fulfill(json=responses[endpoint])

    page.route("**/api/*", fulfill_request)


def get_current_view(page):
    return page.locator("main > section:not([hidden])")


def test_map_shows_proof_by_mouse_and_keyboard(page):
    page.goto("/")
    arrow = page.get_by_label("films → kettles: granted")
    point = arrow.locator(".line").evaluate(
        "(line) => DOMPoint.fromPoint(line.getPointAtLength(12)).matrixTransform(line.getScreenCTM()).toJSON()"
    )
    page.mouse.click(point["x"], point["y"])
    expect(page.locator(".verdict")).to_contain_text("may use films")
    page.goto("/#map?task=backpacks")
    expect(page.locator("aside h2")).to_have_text("backpacks")
    page.locator(".node.selected").focus()
    page.keyboard.press("ArrowRight")
    neighbour = page.evaluate("document.activeElement.ariaLabel")
    page.keyboard.press("Enter")
    expect(page.locator("aside h2")).to_have_text(neighbour)
    expect(page.locator(".node.selected")).to_be_focused()
    page.locator("aside .rows a").first.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(f"{neighbour} may use")


def test_views_show_markup_as_text(page, special_task):
    task, formula_label, markup_label = special_task
    page.goto(f"/#map?task=kettles&source={quote(task, safe='')}")
    expect(page.locator(".proof")).to_contain_text("owners-kept-apart")
    expect(page.locator(".verdict")).to_have_text(f"kettles may not use {task}")
    page.get_by_role("link", name="Terms").click()
    page.get_by_label("Term", exact=True).fill("LOUD")
    page.keyboard.press("Enter")
    expect(page.locator(".summary")).to_contain_text("is praise for alarm_clocks")
    expect(page.locator(".summary")).to_contain_text(f"signals “{formula_label}” for {task}")
    page.get_by_role("link", name="Try a text").click()
    get_current_view(page).get_by_label("Task").fill(task)
    page.get_by_label("Text", exact=True).fill("👍 <i>CALM</i> <script>")
    expect(get_current_view(page).locator("h2")).to_contain_text(markup_label)
    expect(page.locator(".highlighted-text")).to_have_text("👍 <i>CALM</i> <script>")
    assert "CALM" in page.locator(".highlighted-text mark.supporting").all_inner_texts()
    page.get_by_role("link", name="Query").click()
    expect(page.get_by_role("cell", name=markup_label)).to_be_visible()
    assert page.locator("main :is(img, b, i, script)").count() == 0
    page.get_by_role("button", name="The strongest terms of one label").click()
    expect(page.get_by_role("cell", name="loud", exact=True)).to_be_visible()
    page.get_by_label("SPARQL").fill("SELECT *\n{ ?s ?p }")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("line 2")


def test_try_view_notes_memorised_text(page):
    def mark_as_remembered(route):
        body = route.fetch().json()
        body["explanation"]["remembered"] = True
        route.fulfill(json=body)

    page.route("**/api/explain", mark_as_remembered)
    page.goto("/#try?task=kettles")
    page.get_by_label("Text", exact=True).fill("sturdy")
    expect(page.locator(".notice")).to_contain_text("overrules its terms")


def test_rules_view_previews_before_saving(page, server, no_media):
    def is_rule_stored():
        return server.get("/api/rules/no-media").status_code == 200

    page.goto("/#rules")
    page.get_by_label("Name", exact=True).fill("owners-kept-apart")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("would allow sources that are now forbidden")
    page.get_by_label("--force").check()
    page.get_by_role("button", name="Show what would change").click()
    expect(get_current_view(page)).to_contain_text("this one would replace it")
    page.get_by_label("--force").uncheck()
    page.get_by_label("Name", exact=True).fill("no-media")
    page.get_by_label("Rule", exact=True).fill(
        no_media.replace('?target tag:sector "hardware"', '?target lore:name "kettles"')
    )
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("row", name="kettles")).to_contain_text("loses films")
    page.get_by_label("Rule", exact=True).press("Space")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    assert not is_rule_stored()
    for preview_button, confirm_button in (("Show what would change", "Save"), ("Remove…", "Remove")):
        page.get_by_role("button", name=preview_button).click()
        page.get_by_role("button", name=confirm_button, exact=True).click()
        expect(page.get_by_role("heading", name="Done")).to_be_visible()
        assert is_rule_stored() == (confirm_button == "Save")


def test_label_view_supports_keyboard_and_owner(page, server, special_task, write):
    task, formula_label, markup_label = special_task
    csv_path = write("pool.csv", "id,text\n" + "".join(f'{row},"<u>a {row}, b</u>"\n' for row in range(5)))
    page.goto(f"/#label?task={quote(task, safe='')}")
    csv_path.write_bytes(csv_path.read_text().replace(", b", ", é").encode("cp1252"))
    page.get_by_label("Or a file of them").set_input_files(csv_path)
    page.get_by_label("The file's encoding").fill("cp1252")
    page.get_by_role("button", name="Start").press("Enter")
    expect(page.locator(".queue")).to_be_focused()
    shown_texts = []
    for key in ("1", "ArrowLeft", "2", "ArrowRight", "1", "Escape"):
        shown_texts.append(page.locator(".current-text").inner_text())
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_contain_text("2 labels saved")
    with server.lore._kb.begin_read() as store:
        stored_labels = {text: label for text, label in store.get_examples(task) if text.startswith("<u>")}
    assert stored_labels == {shown_texts[0]: formula_label, shown_texts[4]: markup_label}


def test_map_scales_to_thousand_tasks(page):
    def assert_readable():
        circles = page.locator(".node circle").evaluate_all(
            "(circles) => circles.map(({ cx, cy, r }) => [cx, cy, r].map((length) => length.baseVal.value))"
        )
        assert 1 < len(circles) <= 32
        for (x1, y1, radius1), (x2, y2, radius2) in combinations(circles, 2):
            assert math.dist((x1, y1), (x2, y2)) > radius1 + radius2
        assert get_current_view(page).locator("*").count() < 1500

    mock_many_tasks(page)
    page.goto("/")
    expect(page.locator(".metrics")).to_contain_text("1,000")
    assert sum(map(int, page.locator(".node .count").all_text_contents())) == 1000
    assert_readable()
    page.locator(".node circle").first.click(force=True)
    expect(page.locator(".metrics")).to_contain_text("400")
    assert_readable()
    page.get_by_label("Find a task").fill("market 0417")
    page.keyboard.press("Enter")
    expect(page.locator(".node.selected")).to_have_attribute("aria-label", "market 0417")
    expect(page.locator("aside")).to_contain_text("Forbidden by policy 500")
    assert_readable()
    page.get_by_role("link", name="Terms").click()
    page.get_by_label("Only tasks named").fill("0417")
    expect(page.locator(".polarity-columns .name")).to_have_text(["market 0417"])


def test_page_prompts_for_token_and_blocks_other_origin(page, start_server, server, learned_directory):
    with start_server(learned_directory, "--token", "secret", "--read-only") as token_server:
        page.goto(token_server.url)
        for token in ("wrong", "secret"):
            expect(page.get_by_role("dialog")).to_be_visible()
            with page.expect_response("**/api/tasks?"):
                page.get_by_label("Token", exact=True).fill(token)
                page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text("read-only")
        page.route(
            f"{token_server.url}/site", lambda route: route.fulfill(body="<p>Another site", content_type="text/html")
        )
        page.goto(f"{token_server.url}/site")
    with page.expect_event("requestfailed"):
        was_fetched = page.evaluate("(url) => fetch(url).then(() => true, () => false)", f"{server.url}/api/tasks")
    assert not was_fetched
    with page.expect_response(f"{server.url}/health") as response_info:
        page.evaluate("(url) => { location = url }", f"{server.url}/health")
    assert response_info.value.status == 403


def test_label_view_confirms_typo_before_saving(page, server, special_task):
    task, _, markup_label = special_task
    page.goto(f"/#label?task={quote(task, safe='')}")
    page.get_by_label("Texts to choose from").fill("a typo in its label")
    page.get_by_role("button", name="Start").click()
    page.get_by_label("Another label").fill(f"{markup_label}.")
    page.get_by_label("Another label").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("probably a typo")
    page.get_by_role("button", name=f"Use “{markup_label}”").click()
    expect(page.get_by_role("status")).to_contain_text("1 label saved")
    with server.lore._kb.begin_read() as store:
        assert dict(store.get_examples(task))["a typo in its label"] == markup_label
