"""Truth for geolocation, worked out the other way round and with none of Skyspot's geometry.

Points are metres north, east and down from ORIGIN. They are projected into the picture by OpenCV,
and reported places come back to metres through Earth-centred coordinates.
"""

import cv2
import numpy as np
from pymavlink.dialects.v20 import common as mavlink

ORIGIN = (47.3, 8.5)
GROUND_ALTITUDE = 400.0
SHAPE, HFOV = (720, 1280), 66.0
BOOTED = -321.0  # on the test's clock


def _earth_centred(places):
    north, east = np.radians(np.moveaxis(np.asarray(places, float), -1, 0))
    a, b = 6378137.0, 6356752.314245
    n = a * a / np.hypot(a * np.cos(north), b * np.sin(north))
    flat = n * np.cos(north)
    return np.stack(
        [flat * np.cos(east), flat * np.sin(east), n * (b / a) ** 2 * np.sin(north)], -1
    )


def to_metres(places, origin=ORIGIN):
    north, east = np.radians(origin)
    axes = [
        [-np.sin(north) * np.cos(east), -np.sin(north) * np.sin(east), np.cos(north)],
        [-np.sin(east), np.cos(east), 0],
    ]
    return (_earth_centred(places) - _earth_centred(origin)) @ np.transpose(axes)


def to_place(metres, origin=ORIGIN):
    place = np.array(origin)
    for _ in range(4):
        place = place + (metres[:2] - to_metres(place, origin)) / 111_000 / [
            1,
            np.cos(np.radians(origin[0])),
        ]
    return (place + 180) % 360 - 180


def turned(roll, pitch, yaw):
    """Degrees to a matrix, one axis at a time."""
    x, y, z = (cv2.Rodrigues(each)[0] for each in np.diag(np.radians([roll, pitch, yaw])))
    return z @ y @ x


def quaternion_of(matrix):
    vector = cv2.Rodrigues(matrix)[0].ravel()
    angle = np.linalg.norm(vector)
    return [np.cos(angle / 2), *(vector / max(angle, 1e-12) * np.sin(angle / 2))]


def camera_matrix(hfov=HFOV):
    focal = SHAPE[1] / 2 / np.tan(np.radians(hfov / 2))
    return np.array([[focal, 0, SHAPE[1] / 2 - 0.5], [0, focal, SHAPE[0] / 2 - 0.5], [0, 0, 1]])


def project(points, position, camera, matrix=None, distortion=None):
    """The pixels of the points that are in the picture, and those points."""
    matrix = camera_matrix() if matrix is None else matrix
    seen = ((points - position) @ camera)[:, [1, 2, 0]]
    pixels = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0] + 0.5
    ahead = np.abs(seen[:, :2]).max(axis=1) < 1.2 * seen[:, 2]
    inside = ahead & ((pixels > 0) & (pixels < SHAPE[::-1])).all(axis=1)
    return pixels[inside], points[inside]


def sent(message, system=1, component=1):
    """The message as a receiver gets it."""
    frame = message.pack(mavlink.MAVLink(None, system, component))
    return mavlink.MAVLink(None).decode(bytearray(frame))


def autopilot_heartbeat(kind=mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA):
    return mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_QUADROTOR, kind, 0, 0, 4, 3)


def boot_ms(time):
    return round((time - BOOTED) * 1000)


def pose_messages(time, position, angles=(0, 0, 0), fix=3, origin=ORIGIN):
    north, east = (round(each * 1e7) for each in to_place(position, origin))
    above = round(-position[2] * 1000)
    place = north, east, round(GROUND_ALTITUDE * 1000) + above
    radians = np.radians((np.array(angles) + 180) % 360 - 180)
    return [
        mavlink.MAVLink_gps_raw_int_message(0, fix, *place, 90, 150, 0, 0, 12),
        mavlink.MAVLink_global_position_int_message(boot_ms(time), *place, above, 0, 0, 0, 0),
        mavlink.MAVLink_attitude_message(boot_ms(time), *radians, 0, 0, 0),
    ]


def home_message(position=(0, 0, 0)):
    north, east = (round(each * 1e7) for each in to_place(np.array(position, float)))
    return mavlink.MAVLink_home_position_message(north, east, 0, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0)


def range_message(metres, orientation=25):
    return mavlink.MAVLink_distance_sensor_message(
        0, 20, 20_000, round(metres * 100), 0, 0, orientation, 0
    )


def terrain_message(position, height, spacing=30):
    north, east = (round(each * 1e7) for each in to_place(position))
    return mavlink.MAVLink_terrain_report_message(north, east, spacing, 0, height, 0, 9)


def write_geotiff(path, height_at, cell=0.0003, cells=61):
    """`height_at` takes metres north and east, and gives metres above the origin."""
    from PIL import Image, TiffImagePlugin

    steps = (np.arange(cells) - cells // 2) * cell
    places = np.stack(np.meshgrid(ORIGIN[0] - steps, ORIGIN[1] + steps, indexing="ij"), -1)
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[33550] = cell, cell, 0.0
    tags[33922] = 0.0, 0.0, 0.0, places[0, 0, 1] - cell / 2, places[0, 0, 0] + cell / 2, 0.0
    tags[34735] = 1, 1, 0, 2, 1024, 0, 1, 2, 1025, 0, 1, 1
    grid = (GROUND_ALTITUDE + height_at(to_metres(places))).astype(np.float32)
    Image.fromarray(grid).save(path, tiffinfo=tags, compression="tiff_adobe_deflate")
    return str(path)
