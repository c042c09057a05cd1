# A recording on a desktop. Give --source, and listen with: skyspot ground udpin:127.0.0.1:14550
mavlink:
  url: udpout:127.0.0.1:14550
  budget: 20000          # an IP link has room to report every object each second
