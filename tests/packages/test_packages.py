"""The files of `deploy/packages.sh`, installed as a user would. `.ci/install` runs this."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import unittest
import zipfile
from pathlib import Path

from .machine import CHECKOUT, Machine, announced, calls_on

MEGABYTE = 10**6
UV = "uv==0.14.0"
LIBRARY = "uptake-tap-[0-9]*.tgz"
COMMAND = "uptake-tap-[a-z]*.tgz"
# Exits with 9 on a signal that it is told to catch, and otherwise with 7 at the end of its input.
SERVER = """
import os, signal, sys
def leave(number, _frame):
    os.write(2, f"caught {signal.Signals(number).name}".encode())
    sys.exit(9)
signal.signal(signal.SIGINT, signal.SIG_DFL)
for name in sys.argv[1:]:
    signal.signal(getattr(signal, name), leave)
os.write(2, b"ready" + os.linesep.encode())
sys.stdin.read()
sys.exit(7)
"""

machine: Machine


def setUpModule() -> None:
    global machine
    machine = Machine(Path(os.environ["PACKAGES"]))
    unittest.addModuleCleanup(machine.remove)
    machine.install_wheels()
    machine.install_server()
    machine.run("pip", "install", UV)
    machine.npm_install(machine.package(COMMAND), machine.package(LIBRARY))
    (machine.folder / "server.py").write_text(SERVER)


def uvx() -> list[str]:
    return ["uvx", "--offline", "--from", machine.package("uptake_tap-*.whl"), "uptake-tap"]


def npx(*flags: str) -> list[str]:
    return ["npx", "--no", *flags, "--", "uptake-tap"]


def binary_in(wheel: str) -> bytes:
    with zipfile.ZipFile(machine.package(wheel)) as archive:
        (name,) = (name for name in archive.namelist() if "/scripts/" in name)
        return archive.read(name)


class Files(unittest.TestCase):
    def test_each_is_under_its_size_limit(self) -> None:
        self.assertLess(os.path.getsize(machine.package("uptake_analytics-*.whl")), 50 * MEGABYTE)
        self.assertLess(os.path.getsize(machine.package("uptake_tap-*.whl")), 8 * MEGABYTE)
        self.assertLess(len(binary_in("uptake_tap-*.whl")), 15 * MEGABYTE)

    def test_each_has_its_checksum(self) -> None:
        lines = (machine.packages / "SHA256SUMS").read_text().splitlines()
        listed = {line.split()[1].lstrip("*"): line.split()[0] for line in lines}
        built = [*machine.packages.glob("*.whl"), *machine.packages.glob("*gz")]
        self.assertGreaterEqual(len(built), 4)
        sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in built}
        self.assertEqual(listed, sums)

    @unittest.skipUnless(sys.platform == "linux", "only Linux has glibc")
    def test_the_binaries_need_no_glibc_after_2_17(self) -> None:
        with tarfile.open(machine.package(COMMAND)) as tarball:
            from_npm = tarball.extractfile("package/uptake-tap").read()
        for binary in (
            binary_in("uptake_analytics-*.whl"),
            binary_in("uptake_tap-*.whl"),
            from_npm,
        ):
            self.assertLessEqual(max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", binary))), 17)

    def test_each_wheel_has_the_licence(self) -> None:
        self.assertEqual(len(list(machine.folder.glob("venv/**/uptake_*/licenses/LICENSE"))), 2)

    def test_the_libraries_declare_their_types(self) -> None:
        self.assertTrue(any(machine.folder.glob("venv/**/uptake_tap/py.typed")))
        self.assertTrue((machine.folder / "node_modules/uptake-tap/lib/index.d.ts").exists())


class FirstCall(unittest.TestCase):
    def test_a_wrapped_servers_call_is_on_the_dashboard(self) -> None:
        self.assertEqual([machine.which("cargo"), machine.which("rustc")], [None, None])
        for tap in (["uptake-tap"], ["uptake"], uvx(), npx()):
            with self.subTest(tap):
                result, rows = machine.see_first_call(tap)
                self.assertEqual(result["content"][0]["text"], "Echo: hello")
                self.assertEqual([(row["tool"], row["status"]) for row in rows], [("echo", "ok")])

    def test_an_instrumented_servers_call_is_on_the_dashboard(self) -> None:
        machine.run("pip", "install", machine.package("uptake_tap-*.whl") + "[middleware]")
        for name in ("scripted_server.py", "scripted-server.mjs"):
            shutil.copy(CHECKOUT / "tests/peers" / name, machine.folder)
        params = {"name": "get", "_meta": {"test/script": {"result": {"content": []}}}}
        # The reference server has brought version 1 of the TypeScript SDK.
        for server in (["python", "scripted_server.py"], ["node", "scripted-server.mjs", "1"]):
            with self.subTest(server), machine.serve() as dashboard:
                machine.call(server, params)
                rows = calls_on(dashboard, "get")
                self.assertEqual([(row["tool"], row["status"]) for row in rows], [("get", "ok")])


class Launchers(unittest.TestCase):
    def ending(self, tap: list[str], sent: int | None, *caught: str) -> tuple[int, str]:
        """Signals the launcher, or closes its input. Returns its exit code and standard error."""
        command = [*tap, "wrap", "--", "python", "server.py", *caught]
        with machine.start(*command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as launcher:
            announced(launcher.stderr, "ready")
            if sent:
                launcher.send_signal(sent)
            else:
                launcher.stdin.close()
            # Standard error ends only when the launcher, the tap and the server all have.
            said = launcher.stderr.read()
        return launcher.returncode, said.strip()

    def test_the_servers_exit_code_is_the_launchers(self) -> None:
        for tap in (uvx(), npx()):
            with self.subTest(tap):
                self.assertEqual(self.ending(tap, None), (7, ""))

    @unittest.skipIf(os.name == "nt", "Windows has no signals")
    def test_signals_reach_the_server_and_its_ending_is_the_launchers(self) -> None:
        # npx passes on no other signal, to any command.
        for tap, sent in (
            *((uvx(), it) for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)),
            *((npx("--script-shell=bash"), it) for it in (signal.SIGINT, signal.SIGTERM)),
        ):
            with self.subTest(tap=tap, sent=sent.name):
                self.assertEqual(self.ending(tap, sent, sent.name), (9, f"caught {sent.name}"))
                self.assertIn(self.ending(tap, sent)[0], (-sent, 128 + sent))

    @unittest.skipIf(os.name == "nt", "Windows has no signals")
    def test_sigterm_reaches_the_server_though_the_shell_of_npx_dies_of_it(self) -> None:
        _, said = self.ending(npx(), signal.SIGTERM, "SIGTERM")
        self.assertEqual(said, "caught SIGTERM")
