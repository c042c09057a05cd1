# A recording, replayed on a desktop at its own rate. In two terminals:
#   skyspot ground udpin:127.0.0.1:14550
#   skyspot run desktop --source flight.mp4
# For a flight that Skyspot logged itself, use `skyspot replay`.

# Positions need the lens, and the ground station's log of the same flight:
# camera:
#   source: flight.mp4     # or a folder of images
#   hfov: 66               # in degrees
# geo:
#   telemetry: flight.tlog
#   telemetry_start_s: 0   # the first frame's time in that log

mavlink:
  url: udpout:127.0.0.1:14550
  budget: 20000            # an IP link has room to report every object each second
