"""The ground's web page, in Chromium."""

import binascii
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge.geo.pose import Lack
from edge.ground.server import PageServer
from edge.ground.site import Site
from edge.ground.tiles import Tiles
from edge.mavlink import packets
from tests.support.ground import ODD_NAME, STATUS, busy_situation, hear, located
from tests.support.parts import program, wait_until

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
GREEN = np.full((256, 256, 3), (0, 200, 0), np.uint8)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = [f"--disable-{each}" for each in QUIET]
        yield driver.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def site():
    return Site(busy_situation())


@pytest.fixture
def page(browser, site):
    """Requests for other hosts are noted in `page.outside`, and never leave."""
    with closing(PageServer(site, port=0)) as server, closing(browser.new_page()) as page:
        page.outside, page.server, errors = [], server, []
        page.route(
            lambda url: not url.startswith(server.url),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url)
        expect(page.locator("#objects li")).to_have_count(4)
        yield page
        assert not errors


def card(page, track):
    return page.locator(f'li[data-track="{track}"]')


def share_of(page, bgr):
    shot = cv2.imdecode(np.frombuffer(page.locator("#map").screenshot(), np.uint8), 1)
    return (np.abs(shot.astype(int) - bgr).max(axis=2) < 6).mean()


def test_objects_are_listed_as_text_with_people_first(page):
    expect(page.locator(".name")).to_have_text(["Person 1", "Car 4", f"{ODD_NAME} 3", "Car 2"])
    expect(card(page, 1)).to_contain_text("47.300000, 8.500100 ±5")
    expect(card(page, 4)).to_contain_text("Position unknown")
    card(page, 3).locator(".name").click()
    expect(page.locator(".leaflet-tooltip")).to_have_text(f"{ODD_NAME} 3")
    assert (page.locator('img[src="x"]').count(), page.title()) == (0, "(1) Skyspot")


def test_the_map_shows_coverage_and_objects(page):
    covered, person = (243, 230, 191), (29, 59, 255)
    wait_until(lambda: share_of(page, covered) > 0.3 and share_of(page, person) > 0)
    expect(page.locator(".drone")).to_be_visible()
    page.get_by_label("Ground covered").uncheck()
    page.locator("#classes").get_by_text("Person").click()
    wait_until(lambda: share_of(page, covered) < 0.01 and share_of(page, person) == 0)


def test_verdicts_filters_counts_and_saving(page):
    card(page, 1).get_by_text("Confirm").click()
    card(page, 3).get_by_text("Dismiss").click()
    counts = ["All 3", "To review 2", "Confirmed 1", "Dismissed 1"]
    expect(page.locator("#verdicts button")).to_have_text(counts)
    page.reload()
    expect(page.locator("#verdicts button")).to_have_text(counts)
    page.locator("#score").fill("50")
    expect(page.locator(".name")).to_have_text(["Person 1", "Car 4"])
    with page.expect_download() as download:
        page.get_by_text("GPX").click()
    assert download.value.path().read_text().count("<wpt") == 2
    page.locator("#verdicts").get_by_text("Dismissed").click()
    card(page, 3).get_by_text("Dismiss").click()
    expect(page.locator("#more")).to_have_text("No object passes these filters.")


def test_a_thumbnail_is_asked_for_and_shown(page, site):
    card(page, 1).get_by_text("Get picture").click()
    expect(card(page, 1).locator(".picture")).to_have_text("0%")
    jpeg = cv2.imencode(".jpg", GREEN[:72, :72])[1].tobytes()
    hear(site.situation, packets.Piece(1, binascii.crc_hqx(jpeg, 0), 0, 1, jpeg))
    expect(card(page, 1).locator("img")).to_have_js_property("naturalWidth", 72)


def test_the_state_of_link_and_detector(page, site):
    state = page.locator("#state")
    expect(state.locator(".good")).to_have_text("Drone 1: detecting, 2 in view")
    hear(site.situation, STATUS._replace(lack=Lack.FIX, place=None, total=9))
    expect(state).to_contain_text("No positions: no GPS fix")
    expect(state).to_contain_text("5 not yet received")
    site.situation.clock = lambda: 30.0
    expect(state.locator(".bad")).to_contain_text("link lost or detector dead")
    page.server.close()
    expect(state).to_contain_text("Skyspot has stopped on this computer")


def test_a_long_list_is_cut_short(page, site):
    hear(site.situation, packets.Objects(1000, tuple(located(n, 1) for n in range(5, 1001))))
    expect(page.locator("#more")).to_contain_text("800 more")


def test_offline_tiles_show_and_online_ones_load_only_on_request(page, site, tmp_path):
    with closing(sqlite3.connect(tmp_path / "map.mbtiles")) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        column = int((8.5 + 180) / 360 * 2**14)
        row = int((1 + np.arcsinh(np.tan(np.radians(47.3))) / np.pi) / 2 * 2**14)
        tile = cv2.imencode(".png", GREEN)[1].tobytes()
        database.execute("INSERT INTO tiles VALUES (14, ?, ?, ?)", [column, row, tile])
    with closing(Tiles(tmp_path / "map.mbtiles")) as site.tiles:
        page.reload()
        page.get_by_label("Ground covered").uncheck()
        wait_until(lambda: share_of(page, (0, 200, 0)) > 0.3)
        assert not page.outside
        page.get_by_label("Online map").check()
        wait_until(lambda: page.wait_for_timeout(20) or page.outside)
        assert all(url.startswith("https://tile.openstreetmap.org/") for url in page.outside)


def test_a_fault_on_board_is_shown_as_text_until_it_ends(page, site):
    hear(site.situation, packets.Notice(True, "camera", ODD_NAME))
    expect(page.locator("#state .bad")).to_have_text(f"Camera: {ODD_NAME}")
    hear(site.situation, packets.Notice(False, "camera", "giving frames"))
    expect(page.locator("#state")).to_contain_text("Camera: giving frames")
    expect(page.locator("#state .bad")).to_have_count(0)


def test_the_circles_of_a_crowd_hide_no_mark(page, site):
    crowd = [located(1, 1)._replace(object_id=n, place=(47.30003, 8.5001)) for n in range(5, 305)]
    hear(site.situation, packets.Objects(304, tuple(crowd)))
    expect(page.locator("#more")).to_contain_text("104 more")
    wait_until(lambda: share_of(page, (29, 59, 255)) > 0, 10)
