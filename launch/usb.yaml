# A USB camera, with the autopilot on USB too.
# Copy this file, set the lens, and check it all with `skyspot doctor`. docs/profiles.md has every key.
camera:
  # A camera that is plugged in again may get another number. Its name in /dev/v4l/by-id/ stays.
  source: usb:0
  width: 1920            # one of its MJPEG modes: v4l2-ctl --list-formats-ext
  height: 1080
  fps: 30
  # hfov: 70             # positions need your lens's field of view in this mode, in degrees
  # delay_ms: 100        # and gain from its delay: see docs/geolocation.md
  # pitch_deg: -90       # a fixed mount: -90 looks straight down, top of the picture to the nose

timing:
  deadline_ms: 250       # extra views (detector.tta) are shed while frames take longer

mavlink:
  # The same holds here: a name in /dev/serial/by-id/ outlasts a reboot of the autopilot.
  url: /dev/ttyACM0,115200
  budget: 500            # bytes a second; what counts is the radio behind the autopilot

# record:
#   folder: ~/flights    # a log of each flight: see docs/flight-log.md
