"""The ground's files, terminal view and server."""

import csv
import json
import sqlite3
from contextlib import closing
from http.client import HTTPConnection
from xml.etree import ElementTree

import pytest
from rich.console import Console

from edge.errors import UserError
from edge.ground import output
from edge.ground.output import ReportFile
from edge.ground.server import PageServer
from edge.ground.site import Site
from edge.ground.situation import Situation
from edge.ground.tiles import Tiles
from edge.ground.view import render
from edge.mavlink import packets
from tests.support.ground import NAMES, OBJECTS, ODD_NAME, busy_situation, hear, located
from tests.support.parts import ROOT, free_port


@pytest.fixture(autouse=True)
def _save_at_once(monkeypatch):
    monkeypatch.setattr(output, "SAVE_SECONDS", 0)
    monkeypatch.setattr(output, "SAVING_SHARE", float("inf"))


def latitudes(path):
    """Read by the standard library's parser for the format."""
    text, suffix = path.read_text("utf-8"), path.suffix.lower()
    if suffix == ".jsonl":
        return [json.loads(line)["lat"] for line in text.splitlines()]
    if suffix == ".geojson":
        points = (each["geometry"] for each in json.loads(text)["features"])
        return [point and point["coordinates"][1] for point in points]
    if suffix == ".csv":
        return [
            float(row["lat"]) if row["lat"] else None for row in csv.DictReader(text.splitlines())
        ]
    root = ElementTree.parse(path).getroot()
    if suffix == ".gpx":
        return [float(each.get("lat")) for each in root.findall("{*}wpt")]
    return [float(each.text.split(",")[1]) for each in root.findall(".//{*}coordinates")]


@pytest.mark.parametrize(
    ("name", "flight"),
    [
        ("a.jsonl", [47.3, 47.3, 47.3, None, 47.4, 47.3]),
        ("a.CSV", [47.4, 47.3, 47.3, None]),
        ("a.geojson", [47.4, 47.3, 47.3, None]),
        ("a.kml", [47.4, 47.3]),
        ("a.gpx", [47.4, 47.3]),
    ],
)
def test_files_are_valid_throughout_and_keep_earlier_flights(tmp_path, name, flight):
    path = tmp_path / "new" / name
    for flights in range(2):
        with closing(ReportFile(path, situation := busy_situation())) as file:
            assert latitudes(path) == flight * flights
            file.save_when_due()
            hear(situation, OBJECTS, packets.Objects(4, (located(1, 0, north=0.1),)))
            situation.judge(situation.finds[2], "dismissed")
            file.save_when_due()
            assert latitudes(path) == flight * (flights + 1)
    assert latitudes(path) == flight * 2


@pytest.mark.parametrize("name", ["notes.csv", "notes.jsonl", "notes.kml", "notes.txt"])
def test_another_file_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine\n")
    with pytest.raises(UserError, match="--out"):
        ReportFile(tmp_path / name, Situation())
    assert (tmp_path / name).read_text() == "mine\n"


def test_reports_wait_for_their_names_but_are_never_lost(tmp_path):
    with closing(ReportFile(path := tmp_path / "a.jsonl", situation := Situation())) as file:
        hear(situation, OBJECTS)
        file.save_when_due()
        assert not path.read_text()
        hear(situation, packets.Labels(0, NAMES.names[:2]))
        file.save_when_due()
    labels = [json.loads(line)["label"] for line in path.read_text().splitlines()]
    assert labels == ["person", "car", "car", "class 2"]


def test_a_failed_save_is_tried_again(tmp_path):
    with closing(ReportFile(path := tmp_path / "a.jsonl", busy_situation())) as file:
        path.unlink()
        path.symlink_to(tmp_path / "unplugged" / "a.jsonl")
        file.save_when_due()
        (tmp_path / "unplugged").mkdir()
        file.save_when_due()
        assert len(latitudes(path)) == 4


def test_names_from_the_air_stay_text():
    site = Site(situation := busy_situation())
    rows = list(csv.DictReader(site.get("/objects.csv")[1].decode().splitlines()))
    assert rows[2]["label"] == "'" + ODD_NAME
    for path in "/objects.kml", "/objects.gpx":
        assert "<" not in "".join(ElementTree.fromstring(site.get(path)[1]).itertext())
    hear(situation, packets.Labels(1, ("\x1b[2J[red]car",)))
    with (console := Console(width=120)).capture() as shown:
        console.print(render(situation))
    assert "?[2J[red]car 2" in shown.get()
    assert "47.300000, 8.500100 ±5 m" in shown.get()


def test_the_server_answers_only_its_own_page():
    def status(method, path, **headers):
        with closing(HTTPConnection(*server.server_address, timeout=30)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

    with closing(PageServer(Site(situation := busy_situation()), port=0)) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert status("GET", "/changes/0") == 200
        assert status("GET", "/changes/0", Host="example.com") == 403
        assert status("POST", "/objects/1/dismissed", Origin="http://example.com") == 403
        assert status("GET", "/../site.py") == status("POST", "/objects/9/open") == 404
        assert situation.finds[1].verdict is None
        with pytest.raises(UserError, match="Choose another --host or --port"):
            PageServer(Site(situation), port=server.server_address[1])


def test_tile_rows_count_from_the_south(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a #1?.mbtiles")) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        database.execute("INSERT INTO tiles VALUES (3, 1, 2, ?)", [b"\x89PNG"])
    with closing(Tiles(path)) as tiles:
        assert (tiles.get(3, 1, 5), tiles.get(3, 1, 2)) == (("image/png", b"\x89PNG"), None)


@pytest.mark.parametrize(
    ("option", "message"),
    [(("--tiles", ROOT / "Makefile"), "no raster map tiles"), (("--out", "a.txt"), "must end in")],
)
def test_a_mistake_gets_one_message(cli, option, message):
    assert (
        message
        in cli("ground", f"udpin:127.0.0.1:{free_port()}", "--port", 0, *option, status=2).err
    )
