"""Positions against the independent truth of tests/support/world.py."""

import cv2
import numpy as np
import pytest

from edge.errors import UserError
from edge.geo.earth import moved, offsets
from edge.geo.elevation import load_elevation
from edge.geo.lens import load_calibration
from edge.geo.locate import Locator
from edge.geo.pose import HeightSource, Lack, Pose
from edge.profile import CameraSettings, GeoSettings
from tests.support import world
from tests.support.geo_trials import exact_errors, noisy_trials

DOWN = world.turned(0, -90, 0)
MATRIX = np.array([[900.0, 0, 650], [0, 910, 345], [0, 0, 1]])
DISTORTION = np.array([-0.32, 0.12, 0.001, -0.002, -0.015])
LENS = CameraSettings(hfov=world.HFOV)


def view(turn=DOWN, camera=LENS, height=80.0, **geo):
    origin, heights = np.array(world.ORIGIN), {HeightSource.HOME: height}
    pose = Pose(origin, world.GROUND_ALTITUDE + height, turn, 0, heights, origin)
    return Locator(camera, GeoSettings(**geo)).view(pose, world.SHAPE)


def errors_of(seen, turn, ground=lambda points: 0 * points[:, 0], **lens):
    points = np.random.default_rng(0).uniform(-150, 150, (1500, 2))
    pixels, points = world.project(np.c_[points, -ground(points)], [0, 0, -80], turn, **lens)
    assert len(points) > 30
    return np.linalg.norm(world.to_metres(seen.locate(pixels).places) - points[:, :2], axis=1)


def test_exact_telemetry_gives_exact_positions():
    assert np.median(exact_errors(-90, 0, 0, 0)) < 0.5
    assert np.median(exact_errors(-45, 30, 0.1, 100)) < 1.5
    assert np.median(exact_errors(-45, 30, 0.1, 0)) > 3  # so the delay is what mends it


@pytest.mark.parametrize("slope", [0, 20])
@pytest.mark.parametrize(
    ("source", "pitch"),
    [("rangefinder", -90), ("terrain", -90), ("elevation", -90), ("elevation", -45)],
)
def test_the_radius_holds_90_to_99_percent(source, pitch, slope, tmp_path):
    errors, radii = noisy_trials(source, slope, pitch, tmp_path, 500)
    assert 0.9 <= (errors <= radii).mean() <= 0.99


def test_the_radius_allows_for_a_slope_between_home_and_the_object(tmp_path):
    errors, radii = noisy_trials("home", 20, -90, tmp_path)
    assert 0.9 <= (errors <= radii).mean() <= 0.99


def test_metres_and_degrees_agree_with_the_ellipsoid_everywhere():
    random = np.random.default_rng(0)
    for origin in [(0, 179.9999), (-33, -180), *random.uniform((-75, -180), (75, 180), (50, 2))]:
        step = random.uniform(-200, 200, 2)
        place = moved(np.array(origin), step)
        assert abs(place[1]) <= 180
        assert world.to_metres(place, origin) == pytest.approx(step, abs=0.03)
        assert offsets(np.array(origin), place) == pytest.approx(step, abs=1e-4)


def test_any_mount_angle():
    for angles in np.random.default_rng(0).uniform((-30, -120, 0), (30, -50, 360), (20, 3)):
        turn = world.turned(*angles)
        assert errors_of(view(turn), turn).max() < 0.05


def test_rays_near_or_above_the_horizon_have_no_position():
    level = view(world.turned(0, 0, 0), slope_deg=0)
    fixes = level.locate(np.array([[640, 100], [640, 360], [640, 450], [640, 700]]))
    assert np.isnan(fixes.places[:, 0]).tolist() == [True, True, True, False]
    assert np.isnan(fixes.errors).tolist() == [True, True, True, False]


def test_no_lens_or_height_gives_no_view():
    assert view(camera=CameraSettings()) is Lack.LENS
    assert view(height=0.5) is Lack.ALTITUDE
    assert view(height=-20) is Lack.ALTITUDE
    assert (
        Locator(LENS, GeoSettings(height="rangefinder")).view(view().pose, world.SHAPE)
        is Lack.HEIGHT
    )


def test_the_footprint_is_the_ground_that_is_seen_sharply():
    half = 80 * np.tan(np.radians(world.HFOV / 2)) * np.array([720 / 1280, 1])
    corners = np.array([(1, -1), (1, 1), (-1, 1), (-1, -1)]) * half
    assert world.to_metres(view().footprint(0.12)) == pytest.approx(corners, abs=0.02)
    assert view(height=200).footprint(0.12) is None
    oblique = view(world.turned(0, -45, 0))
    assert world.to_metres(oblique.footprint(0.12))[:, 0].max() < 90
    assert world.to_metres(oblique.footprint(9))[:, 0].max() > 160


def calibration(path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in {
        "image_width": 1280,
        "image_height": 720,
        "camera_matrix": MATRIX,
        "distortion_coefficients": DISTORTION,
    }.items():
        storage.write(name, value)
    storage.release()
    return path


@pytest.mark.parametrize("name", ["lens.yaml", "lens.json", "windows.yml"])
def test_a_calibration_undoes_distortion(tmp_path, name):
    path = calibration(tmp_path / name)
    if name == "windows.yml":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    calibrated = view(camera=CameraSettings(calibration=str(path)))
    lens = {"matrix": MATRIX, "distortion": DISTORTION}
    assert errors_of(calibrated, DOWN, **lens).max() < 0.05
    assert errors_of(view(), DOWN, **lens).max() > 5
    with pytest.raises(UserError, match="Calibrate in the mode that flies"):
        Locator(CameraSettings(calibration=str(path)), GeoSettings()).view(Lack.FIX, (480, 640))


def test_a_camera_that_changes_its_mode_in_the_air_costs_only_the_positions(tmp_path):
    camera = CameraSettings(calibration=str(calibration(tmp_path / "lens.yaml")))
    locator, shapes = Locator(camera, GeoSettings()), [world.SHAPE, (480, 640), world.SHAPE]
    assert [locator.view(Lack.FIX, each) for each in shapes] == [Lack.FIX, Lack.LENS, Lack.FIX]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("load", [load_calibration, load_elevation])
def test_garbled_files_never_crash(tmp_path, load):
    path, random, refused = tmp_path / "file.yaml", np.random.default_rng(0), 0
    if load is load_calibration:
        calibration(path)
    else:
        path = tmp_path / "file.tif"
        world.write_geotiff(path, lambda points: 0 * points[..., 0], cells=8)
    sound = np.fromfile(path, np.uint8)
    for _ in range(200):
        garbled = sound.copy()
        garbled[random.integers(len(sound), size=2)] = random.integers(128, size=2)
        garbled.tofile(path)
        try:
            load(path)
        except UserError:
            refused += 1
    assert 20 < refused < 200


def test_an_elevation_file_follows_hills(tmp_path):
    def hills(points):
        return 15 * np.sin(points[..., 0] / 60) + 0.2 * points[..., 1]

    turn, file = world.turned(0, -60, 30), world.write_geotiff(tmp_path / "h.tif", hills, 5e-5, 201)
    assert view(turn, elevation=file).source == HeightSource.ELEVATION
    assert errors_of(view(turn, elevation=file), turn, hills).max() < 0.2
    assert np.median(errors_of(view(turn), turn, hills)) > 10


def test_srtm_tiles_their_voids_and_their_edges(tmp_path):
    grid = np.add.outer(np.arange(11) * 100, np.arange(11)).astype(">i2")
    grid[9, 9] = -32768
    grid.tofile(tmp_path / "s34w071.HGT")
    places = np.array([(-33, -71), (-33.25, -70.55), (-33.92, -70.12), (-32.9, -70.5)])
    heights = load_elevation(tmp_path / "s34w071.HGT").at(places)
    assert heights == pytest.approx([0, 254.5, np.nan, np.nan], nan_ok=True)
    assert view(elevation=str(tmp_path / "s34w071.HGT")).source == HeightSource.HOME
    grid.tofile(tmp_path / "hills.hgt")
    with pytest.raises(UserError, match="keep its name"):
        load_elevation(tmp_path / "hills.hgt")
