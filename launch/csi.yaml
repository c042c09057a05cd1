# A CSI camera on a Jetson, with the autopilot on the Jetson's serial port.
# Copy this file, set the lens, and check it all with `skyspot doctor`. docs/profiles.md has every key.
camera:
  source: csi:0          # the sensor's number
  width: 1920            # one of the sensor's own modes: v4l2-ctl --list-formats-ext
  height: 1080
  fps: 30
  # hfov: 62.2           # positions need your lens's field of view in this mode, in degrees
  # delay_ms: 70         # and gain from its delay: see docs/geolocation.md
  # pitch_deg: -90       # a fixed mount: -90 looks straight down, top of the picture to the nose

# detector:
#   tta: light           # extra views find more, and cost time

timing:
  deadline_ms: 250       # extra views are shed while frames take longer, as on a hot board

mavlink:
  # Wire TX, RX and ground to a telemetry port that is set to MAVLink 2 at the same baud rate.
  # On PX4, also set MAV_n_FORWARD for that port and the radio's.
  url: /dev/ttyTHS1,57600
  budget: 500            # bytes a second, which leaves a 57600-baud radio room for telemetry

# record:
#   folder: ~/flights    # a log of each flight: see docs/flight-log.md
#   frames: jpeg         # with the frames, to replay or to train on
