# A USB camera, with the autopilot on USB too.
camera:
  source: usb:0          # or a stable name from /dev/v4l/by-id/
  width: 1920
  height: 1080
  fps: 30
  # hfov: 70             # positions need your lens's field of view in this mode, in degrees
mavlink:
  url: /dev/ttyACM0,115200
