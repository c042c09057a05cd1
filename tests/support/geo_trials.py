"""Geolocation against the truth of `world`, for the tests and the benchmark alike."""

import numpy as np

from edge.camera.source import Capture
from edge.detections import Detections
from edge.geo.locate import Locator
from edge.mavlink.telemetry import Telemetry
from edge.profile import CameraSettings, GeoSettings, Profile, TrackingSettings
from edge.survey import Surveyor
from tests.support import world

HEIGHT = 80.0
LINK_DELAY = 0.02


def listening(camera, kind=None):
    """Telemetry that has heard an autopilot, and has had one TIMESYNC answered."""
    telemetry = Telemetry(camera)
    telemetry.hear(world.sent(world.autopilot_heartbeat(*[kind] * bool(kind))), 0)
    telemetry.hear_timesync(-LINK_DELAY, -world.BOOTED, LINK_DELAY)
    return telemetry


def tell(telemetry, messages, time):
    for message in messages:
        telemetry.hear(world.sent(message), time + LINK_DELAY)


def exact_errors(pitch, yaw_rate, delay, delay_ms):
    """Metres of error for a drone that flies at 10 m/s and rocks, with telemetry at 10 Hz."""
    random = np.random.default_rng(0)
    camera = CameraSettings(hfov=world.HFOV, pitch_deg=pitch, delay_ms=delay_ms)
    profile = Profile(camera=camera, tracking=TrackingSettings(confirm_frames=1))
    telemetry, errors, frame = listening(camera), [], np.zeros((*world.SHAPE, 3), np.uint8)

    def state(time):
        angles = 4 * np.sin(time), 3 * np.cos(1.3 * time), 100 + yaw_rate * time
        return np.array([6 * time, 8 * time, -HEIGHT]), angles

    for step in range(120):
        tell(telemetry, world.pose_messages(step / 10, *state(step / 10)), step / 10)
        if step > 5 and step % 6 == 0:
            arrival = step / 10 + random.uniform(LINK_DELAY, 0.1)
            position, angles = state(arrival - delay)
            points = np.c_[position[:2] + random.uniform(-200, 200, (400, 2)), np.zeros(400)]
            turn = world.turned(*angles) @ world.turned(0, pitch, 0)
            pixels, points = world.project(points, position, turn)
            ones = np.ones(len(pixels))
            found = Detections(np.c_[pixels - 0.5, pixels + 0.5], ones, ones.astype(int) - 1)
            surveyor = Surveyor(profile, ["car"], 1280, telemetry.pose_at)
            ids = surveyor.observe(Capture(frame, 0, arrival), found).ids
            places = surveyor.atlas.objects["place"][ids]
            errors += np.linalg.norm(world.to_metres(places) - points[:, :2], axis=1).tolist()
    return np.array(errors)


def noisy_trials(source, slope, pitch, folder, trials=300):
    """Errors and radii. Each trial has its own sensor biases, heading and place on the slope.

    Standard deviations: GPS 1.5 m an axis, roll and pitch 1°, heading 3°, barometer 1.5 m,
    rangefinder 0.3 m, terrain data 3 m, camera delay 20 ms, box centre 2 px.
    """
    random = np.random.default_rng(1)
    camera = CameraSettings(hfov=world.HFOV, pitch_deg=pitch)

    def ground(points):
        return np.tan(np.radians(slope)) * (points[..., :2] @ [0.6, 0.8])

    file = ""
    if source == "elevation":
        file = world.write_geotiff(folder / "slope.tif", ground)
    locator, errors, radii = Locator(camera, GeoSettings(elevation=file)), [], []
    for _ in range(trials):
        telemetry, spot = listening(camera), random.uniform(-100, 100, 2)
        position = np.array([*spot, -ground(spot) - HEIGHT])
        angles = np.array([*random.normal(0, 4, 2), random.uniform(0, 360)])
        velocity = 10 * world.turned(0, 0, angles[2])[:, 0]
        bias, twist = random.normal(0, 1.5, 3), random.normal(0, [1, 1, 3])
        if file:
            bias[2] += random.normal(0, 3)  # the file's own error
        beam = world.turned(*angles)[:, 2]
        slant = HEIGHT / (beam[2] + ground(beam))
        height = {
            "rangefinder": [world.range_message(slant + random.normal(0, 0.3))],
            "terrain": [world.terrain_message(position + bias, HEIGHT + random.normal(0, 3))],
        }.get(source, [])
        for time in 0.9, 1.0, 1.1:
            told = position + bias + velocity * (time - 1)
            messages = world.pose_messages(time, told, angles + twist)
            tell(telemetry, [*messages, world.home_message(), *height], time)
        view = locator.view(telemetry.pose_at(1 + random.normal(0, 0.02)), world.SHAPE)
        assert view.source.name.lower() == source
        reach = 70 if pitch == -90 else 200
        points = spot + random.uniform(-reach, reach, (40, 2))
        turn = world.turned(*angles) @ world.turned(0, pitch, 0)
        pixels, points = world.project(np.c_[points, -ground(points)], position, turn)
        fixes = view.locate(pixels + random.normal(0, 2, pixels.shape))
        errors += np.linalg.norm(world.to_metres(fixes.places) - points[:, :2], axis=1).tolist()
        radii += fixes.errors.tolist()
    located = np.isfinite(radii)
    return np.array(errors)[located], np.array(radii)[located]
