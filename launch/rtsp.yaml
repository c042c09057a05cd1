# An Ethernet camera. Set its own address here.
camera:
  source: rtsp://camera.local:8554/main.264
  latency_ms: 100        # the jitter buffer: lower is fresher, higher is smoother
  # hfov: 80             # positions need your lens's field of view, in degrees
  # delay_ms: 250        # and the whole delay, that buffer included: see docs/geolocation.md
mavlink:
  url: /dev/ttyTHS1,57600
