"""OpenSSH's real server on loopback, with a user and home of its own, behind a cable to cut."""

import os
import socket
import subprocess
import threading
from contextlib import suppress

import psutil

from tests.support.parts import debian_program, free_port, program, wait_until

HOST = "pilot@drone"
UID = os.getuid() or 1000


def as_ordinary_user():
    """What to put before a command so that it does not run as root."""
    return [] if os.getuid() else [program("unshare"), f"--map-user={UID}", f"--map-group={UID}"]


class Cable:
    """Passes connections on to `port`, until it is cut or has carried `limit` more bytes."""

    def __init__(self, port):
        self._target, self._ends, self.carried, self.limit = port, [], 0, None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                self._ends += near, far
                for pair in (near, far), (far, near):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.carried += len(data)
                if self.limit is not None and self.carried > self.limit:
                    self.limit = None
                    self.cut()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut_after(self, size):
        self.carried, self.limit = 0, size

    def cut(self):
        for each in self._ends:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in self._listener, *self._ends:
            each.close()


class Sshd:
    def __init__(self, root, home, environment):
        server, libraries = debian_program("sshd")
        for key in "host_key", "user_key":
            command = program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", root / key
            subprocess.run(command, check=True)
        group = os.getgid() if os.getuid() else UID
        (root / "passwd").write_text(f"pilot:x:{UID}:{group}::{home}:/bin/sh\n")
        (root / "group").write_text(f"pilot:x:{group}:\n")
        users = libraries | {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(root / "passwd"),
            "NSS_WRAPPER_GROUP": str(root / "group"),
        }
        port, variables = free_port(socket.SOCK_STREAM), (environment | users).items()
        (root / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {root}/user_key.pub\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "KexAlgorithms curve25519-sha256\nSetEnv "
            + " ".join(f'"{name}={value}"' for name, value in variables)
        )
        log = root / "sshd.log"
        command = *as_ordinary_user(), server, "-D", "-E", log, "-f", root / "sshd_config"
        self._process = subprocess.Popen(command, env=users)
        self.cable, self.known_hosts = Cable(port), root / "known_hosts"
        self.known_hosts.write_text(f"drone {(root / 'host_key.pub').read_text()}")
        self.config = root / "ssh_config"
        self.config.write_text(
            f"Host *\nHostName 127.0.0.1\nPort {self.cable.port}\nHostKeyAlias drone\n"
            f"IdentityFile {root}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile none\nBatchMode yes\n"
        )
        wait_until(lambda: log.exists() and "listening" in log.read_text())

    def kill_sessions(self):
        """The deepest first, so that none hears of another's end."""
        for each in reversed(psutil.Process(self._process.pid).children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()

    def close(self):
        self.kill_sessions()
        self._process.kill()
        self._process.wait()
        self.cable.close()
