"""A real RTSP camera on loopback, for the system's Python. Arguments: port, width, height."""

import sys
import threading

SOURCE = "videotestsrc is-live=true ! video/x-raw,width={},height={}"


def serve(port, width, height):
    """Serve /live beside the caller, and return the server."""
    import gi

    gi.require_version("Gst", "1.0")
    gi.require_version("GstRtspServer", "1.0")
    from gi.repository import GLib, Gst, GstRtspServer

    Gst.init(None)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=str(port))
    factory = GstRtspServer.RTSPMediaFactory()
    encoder = "x264enc tune=zerolatency speed-preset=ultrafast key-int-max=5 ! rtph264pay name=pay0"
    factory.set_launch(f"( {SOURCE.format(width, height)},format=I420,framerate=15/1 ! {encoder} )")
    server.get_mount_points().add_factory("/live", factory)
    assert server.attach(None), "the port is taken"
    threading.Thread(target=GLib.MainLoop().run, daemon=True).start()
    return server


if __name__ == "__main__":
    held = serve(*sys.argv[1:])
    print("ready", flush=True)
    sys.stdin.read()
