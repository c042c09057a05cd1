# A SIYI gimbal camera on Ethernet, with the autopilot on the Jetson's serial port.
# Copy this file, set the lens, and check it all with `skyspot doctor`. docs/profiles.md has every key.
camera:
  # SIYI's factory address. Give the Jetson's Ethernet port a free one in 192.168.144.0/24.
  # For another camera, or another model's stream, take the URL from its manual.
  source: rtsp://192.168.144.25:8554/main.264
  latency_ms: 100        # the jitter buffer: lower is fresher, higher is smoother
  # The autopilot must drive the gimbal, so that it reports where the camera points. With `gimbal`,
  # objects have no position until it does. For a camera that cannot turn, use `fixed`.
  mount: gimbal
  # hfov: 81             # positions need your lens's field of view, in degrees, zoomed out
  # delay_ms: 250        # and the whole delay, that buffer included: see docs/geolocation.md
  # follow_zoom: true    # if you zoom in flight, and the zoom is reported over MAVLink
  # max_zoom: 6          # the magnification at full zoom

timing:
  deadline_ms: 250       # extra views (detector.tta) are shed while frames take longer

mavlink:
  url: /dev/ttyTHS1,57600
  budget: 500            # bytes a second, which leaves a 57600-baud radio room for telemetry

# record:
#   folder: ~/flights    # a log of each flight: see docs/flight-log.md
