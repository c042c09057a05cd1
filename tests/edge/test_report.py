"""`skyspot report`, and its page in Chromium."""

import json
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from edge.ground.formats import FORMATS
from edge.ground.report import Report
from tests.edge.test_page import GREEN, browser, expect, share_of  # noqa: F401
from tests.support.logged_flight import Crowd, only_log, sortie
from tests.support.parts import wait_until

HOSTILE = "=</script><img src=x onerror=alert(1)>{{data}}"


@pytest.fixture(scope="module")
def flights(small_bundle, tmp_path_factory):
    """One over 250 objects that has a fault, and one over 4 that has no GPS."""
    labels = list(small_bundle.manifest.labels)
    labels[3] = HOSTILE
    bundle, folder = small_bundle.changed(labels=tuple(labels)), tmp_path_factory.mktemp("flights")
    with Crowd(bundle, 250) as detector, sortie(detector, folder) as flying:
        flying.fly(15)
        flying.flight.events.report("camera", f"frozen {HOSTILE}")
        flying.fly(15)
        flying.flight.events.recover("camera", "back")
    first = only_log(folder)
    with Crowd(bundle, 4) as detector, sortie(detector, folder) as flying:
        flying.has_fix = False
        flying.fly(5)
    return first


@pytest.fixture
def show(cli, browser, tmp_path):  # noqa: F811
    """Requests for anything but the page are noted in `page.outside`, and never leave."""
    errors = []
    with closing(browser.new_page(viewport={"width": 1400, "height": 900})) as page:
        page.outside = []
        page.route(
            lambda url: not url.endswith("/alone.html"),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))

        def open_report(*arguments):
            cli("report", *arguments, "--out", tmp_path / "alone.html")
            page.goto((tmp_path / "alone.html").as_uri())
            return page

        yield open_report
    assert not errors


def test_a_folder_gives_all_its_flights_in_the_grounds_files(cli, flights, tmp_path):
    folder = shutil.copytree(flights.parent, tmp_path / "logs")
    (folder / "flight-0003-undated-000000.mcap").write_bytes(bytes(4096))  # as after a power cut
    ended = cli("report", folder, "--json")
    figures = json.loads(ended.out)
    assert "Skipped" in ended.err
    assert [each["frames"] for each in figures["flights"]] == [30, 5]
    events = [event for each in figures["flights"] for event in each["events"]]
    assert [each["is_fault"] for each in events if each["part"] == "camera"] == [True, False]
    assert (figures["frames"], figures["faults"]) == (35, sum(e["is_fault"] for e in events))
    assert [each["gps_time"] for each in figures["flights"]] == [True, False]
    out = folder / "report"
    reports = [Report(**json.loads(e)) for e in (out / "objects.jsonl").read_text().splitlines()]
    assert len({each.track for each in reports}) == figures["objects"] == figures["located"] + 4
    for suffix, kind in FORMATS.items():
        assert (out / f"objects{suffix}").read_bytes() == kind.document(reports)
    assert len(ElementTree.parse(out / "objects.gpx").getroot()) == figures["located"]


def test_an_edited_file_is_never_replaced(cli, flights, tmp_path):
    log = shutil.copy(flights, tmp_path / "one.mcap")
    cli("report", log)
    cli("report", log, "--out", tmp_path / "one-report")
    (edited := tmp_path / "one-report/objects.csv").write_text("checked on foot")
    assert "holds something else" in cli("report", log, "--out", edited.parent, status=2).err
    assert "must end in" in cli("report", log, "--out", log, status=2).err
    cli("report", log)
    assert edited.read_text() == "checked on foot"
    assert (tmp_path / "one-report-2/report.html").exists()


def test_the_page_stands_alone_and_shows_the_flight(cli, show, flights, tmp_path):
    page = show(flights)
    figures = json.loads(cli("report", flights, "--out", tmp_path / "files", "--json").out)
    expect(page.locator("#state")).to_contain_text("2030-03-17 17:46 UTC")
    expect(page.locator("#objects li")).to_have_count(200)
    page.click("#more")
    expect(page.locator("#objects li")).to_have_count(figures["objects"])
    widths = page.eval_on_selector_all(
        "#objects img", "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
    )
    assert widths == [72] * figures["objects"]
    assert share_of(page, (0x1D, 0x3B, 0xFF)) > 0.001  # the people's marks
    expect(page.locator("#events .fault", has_text="Camera")).to_contain_text(HOSTILE)
    expect(page.locator("#objects li").last).to_contain_text(HOSTILE)
    expect(page.locator("#latency")).to_contain_text("Tracking")
    page.locator("#timeline svg").nth(1).hover()
    expect(page.locator("#pointed")).to_contain_text("250 in view")
    page.locator("#objects li").nth(3).click()
    expect(page.locator(".leaflet-tooltip")).to_contain_text("Person")
    with page.expect_download() as saving:
        page.click("text=KML")
    assert saving.value.path().read_bytes() == (tmp_path / "files/objects.kml").read_bytes()
    assert not page.outside
    with page.expect_request("https://tile.openstreetmap.org/**"):
        page.check("#online")


def test_flights_can_be_chosen_and_an_empty_one_says_so(show, flights, tmp_path):
    page = show(flights.parent)
    expect(page.locator("#state")).to_contain_text("No GPS time")
    expect(page.locator("#events")).to_contain_text("Frozen")
    page.select_option("#flight", index=1)
    expect(page.locator("#events")).not_to_contain_text("Frozen")
    (empty := tmp_path / "empty.mcap").touch()
    expect(show(empty).locator("#no-positions")).to_be_visible()


def test_an_offline_map_goes_into_the_page(show, flights, tmp_path):
    page = show(flights, "--tiles", green_tiles(tmp_path / "map.mbtiles"))
    page.uncheck("#show-coverage")
    wait_until(lambda: share_of(page, (0, 200, 0)) > 0.02)
    assert not page.outside


def green_tiles(path, zoom=17):
    column = int((8.5 / 360 + 0.5) * 2**zoom)
    row = int((0.5 + np.log(np.tan(np.radians(45 + 47.3 / 2))) / 2 / np.pi) * 2**zoom)
    tile = cv2.imencode(".png", GREEN)[1].tobytes()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        around = [(zoom, column + x, row + y, tile) for x in (-1, 0, 1) for y in (-1, 0, 1)]
        database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", around)
    return path
