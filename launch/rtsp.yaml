# An Ethernet camera. Set its own address here.
camera:
  source: rtsp://camera.local:8554/main.264
  latency_ms: 100        # the jitter buffer: lower is fresher, higher is smoother
mavlink:
  url: /dev/ttyTHS1,57600
