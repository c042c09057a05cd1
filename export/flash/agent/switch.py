"""Flashing and rolling back. Both prove a version, try it, and then keep it or put the old back."""

import json
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from edge.errors import UserError
from edge.service.status import ask_status
from export.flash.agent import runtime, service
from export.flash.agent.desktop import POLL_SECONDS, Desktop
from export.flash.agent.store import Store
from export.flash.agent.wire import Message, hash_file

MODEL, PROFILE, PACKAGES = "model.skyspot", "profile.yaml", "packages"
SPARE_BYTES = 200 << 20  # for the engines
UNCHANGED = "Nothing was changed."
ENDINGS = signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM


class Switch:
    def __init__(self, store: Store, desktop: Desktop, bench: bool, wait: float) -> None:
        self._store, self._desktop, self._bench, self._wait = store, desktop, bench, wait
        self._has_service = service.serves(store.folder)
        self._has_restarted = False

    def flash(self, order: Message) -> Message:
        store = self._store
        with self._transaction():
            if store.working != order["replaces"]:
                raise UserError("Another flash has changed the drone meanwhile. Flash again.")
            old, number = store.records().get(store.working, {}), store.begin()
            folder = store.path(number)
            self._desktop.step("send")
            self._receive(order, folder, old)
            record = {"number": number, **order["record"]}
            if order["requirements"] is not None:
                self._desktop.step("install")
                venv = store.runtimes / str(number)
                packages, needs = folder / PACKAGES, order["requirements"]
                runtime.install(venv, packages, needs, self._desktop, self._refuse_if_flying)
                shutil.rmtree(packages)
                record |= {"runtime": venv.name, "python": str(venv / "bin/python")}
            elif old:
                record |= {key: old[key] for key in ("runtime", "python", "skyspot", "code")}
            else:
                record |= {"runtime": None, "python": sys.executable}
            runtime.write_launcher(folder, record["python"], record["runtime"] is not None)
            self._reuse_engines(folder, record, old)
            # Flashing the same again must not push the real previous version out of reach.
            is_repeat = all(record[key] == old.get(key) for key in ("files", "code"))
            record["previous"] = old["previous"] if is_repeat else store.working
            return self._prove_and_switch(record)

    def rollback(self, number: int | None) -> Message:
        with self._transaction():
            records, working = self._store.records(), self._store.working
            wanted = records.get(working, {}).get("previous") if number is None else number
            if wanted not in records or wanted == working:
                others = ", ".join(str(each) for each in records if each != working)
                kind = "earlier version" if number is None else f"other version {number}"
                remedy = f"Choose with --to from: {others}" if others else "Flash one in its place"
                raise UserError(f"There is no {kind} to go back to. {remedy}.")
            self._desktop.step("verify")
            for name, digest in records[wanted]["files"].items():
                if not _matches(self._store.path(wanted) / name, digest):
                    raise UserError(f"Version {wanted}'s {name} has changed. Flash it again.")
            return self._prove_and_switch(records[wanted])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        store = self._store
        with store.locked():
            self._desktop.step("check")
            service.refuse_if_armed(self._bench)
            if store.on_trial:
                self._desktop.say(f"The last attempt was cut short. {self._restore(True)}")
            store.tidy()
            try:
                yield
            except BaseException as error:
                for ending in ENDINGS:
                    signal.signal(ending, signal.SIG_IGN)
                outcome = self._restore(self._has_restarted) if store.on_trial else UNCHANGED
                if isinstance(error, UserError | OSError):
                    raise UserError(f"{explain(error)} {outcome}") from None
                raise
            finally:
                with suppress(OSError):
                    store.tidy()

    def _refuse_if_flying(self) -> None:
        """A build takes minutes and the whole GPU, so it stops if the vehicle is armed."""
        service.refuse_if_armed(bench=True)

    def _receive(self, order: Message, folder: Path, old: Message) -> None:
        needed = SPARE_BYTES + sum(size for size, _ in order["files"].values())
        if (free := shutil.disk_usage(folder).free) < needed:
            raise UserError(
                f"The drone has {free >> 20} MiB free, and this needs {needed >> 20}. "
                "Make room with `skyspot logs --free`."
            )
        here = {sha: self._store.path(old["number"]) / n for n, sha in old.get("files", {}).items()}
        for name, (size, digest) in order["files"].items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if digest in here and _matches(here[digest], digest):
                shutil.copyfile(here[digest], path)
            else:
                self._desktop.fetch(name, size, path)
            path.chmod(0o600)
            if not _matches(path, digest):
                raise UserError(f"{name} does not match its hash on the drone. Flash again.")
        if missing := [each for each in order["expects"] if not Path(each).expanduser().exists()]:
            raise UserError(
                f"The profile names {missing[0]}, which is neither here nor on the drone. "
                "Correct the path."
            )

    def _reuse_engines(self, folder: Path, record: Message, old: Message) -> None:
        """`build` still checks each one's key. Layer timings speed up any model's build."""
        if old:
            wanted = "*" if old["files"][MODEL] == record["files"][MODEL] else "*.timings"
            (engines := folder / "cache/engines").mkdir(parents=True)
            for each in (self._store.path(old["number"]) / "cache/engines").glob(wanted):
                shutil.copy(each, engines)

    def _prove_and_switch(self, record: Message) -> Message:
        desktop, folder = self._desktop, self._store.path(record["number"])
        skyspot, profile, guard = folder / "skyspot", folder / PROFILE, self._refuse_if_flying
        desktop.step("build")
        desktop.run([skyspot, "build", "--profile", profile], guard, "The build failed")
        desktop.step("test")
        test = skyspot, "doctor", profile, "--only", "engine", "--json"
        report = desktop.run(test, guard, "The self-test failed", statuses=(0, 1))
        if not report:
            raise UserError("The self-test crashed.")
        (check,) = json.loads(report)["checks"]
        if check["result"] not in ("ok", "warning"):
            raise UserError(f"The self-test failed: {check['found']} {check['remedy']}".strip())
        desktop.say(f"{check['found']} {check['remedy']}".strip())
        record, running = record | {"milliseconds": check["figures"]["milliseconds"]}, None

        desktop.step("switch")
        service.refuse_if_armed(self._bench)
        self._store.try_out(record["number"])
        if self._has_service:
            service.refuse_if_armed(self._bench)  # syncing to an SD card can take seconds
            restarted, self._has_restarted = time.monotonic(), True
            try:
                service.restart(desktop.pause)
                desktop.step("confirm")
                model = record["files"][MODEL]
                running = asdict(
                    service.confirm(model, restarted, self._bench, self._wait, desktop.pause)
                )
            except UserError:
                for line in service.last_words():
                    desktop.say(line)
                raise
        desktop.step("keep")
        self._store.keep(record)
        return {"folder": str(self._store.folder), "version": record, "service": running}

    def _restore(self, is_running: bool) -> str:
        store, number, now = self._store, self._store.working, ask_status()
        name = f"Version {number}" if number else "The empty state"
        if is_running and now and now.armed and now.state == "detecting":
            return f"The vehicle is armed, so {name.lower()} returns at the service's next start."
        store.restore()
        if not (is_running and self._has_service):
            return UNCHANGED
        restarted = time.monotonic()
        try:
            service.restart(_sleep)
            if not number:
                return "No version is installed."
            model = hash_file(store.path(number) / MODEL)
            state = service.confirm(model, restarted, True, self._wait, _sleep, 0).state
        except UserError as error:
            return f"{name} is back in place, but check it with `skyspot doctor`. {error}"
        return f"{name} is back, and its state is: {state}."


def explain(error: Exception) -> str:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"On the drone, {place}{error.strerror}. Check the permissions and the free space."
    return str(error)


def _matches(path: Path, digest: str) -> bool:
    return path.is_file() and hash_file(path) == digest


def _sleep() -> None:
    time.sleep(POLL_SECONDS)
