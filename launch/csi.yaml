# A CSI camera on a Jetson, wired to the autopilot's telemetry port.
camera:
  source: csi:0          # the sensor's number
  width: 1920            # one of the sensor's own modes
  height: 1080
  fps: 30
  # hfov: 62.2           # positions need your lens's field of view in this mode, in degrees
  # delay_ms: 70         # and gain from its delay: see docs/geolocation.md
mavlink:
  url: /dev/ttyTHS1,57600
  budget: 500            # bytes a second, which leaves a 57600-baud radio room for telemetry
