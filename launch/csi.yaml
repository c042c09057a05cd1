# A CSI camera on a Jetson, wired to the autopilot's telemetry port.
camera:
  source: csi:0          # the sensor's number
  width: 1920            # one of the sensor's own modes
  height: 1080
  fps: 30
mavlink:
  url: /dev/ttyTHS1,57600
  budget: 500            # bytes a second, which leaves a 57600-baud radio room for telemetry
