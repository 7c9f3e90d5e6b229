"""`top`, in a real terminal: a tmux server of the test's own."""

import os
import shlex
import shutil
import signal
import subprocess

import pytest
from harness import BINARY, alive, descendants, need, wait_for
from machines import MI300X, Machine, misbehaving_reads


class Terminal:
    def __init__(self, rocready, name):
        self._rocready = rocready
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-L", name]

    def __call__(self, *words):
        env = {**self._rocready.env, "TMUX_TMPDIR": "/tmp"}
        return subprocess.run([*self._tmux, *words], env=env, capture_output=True, encoding="utf-8").stdout

    def start(self, root, **variables):
        """When top has gone, the shell says how it exited and whether the terminal's modes are as they were."""
        settings = [f"{name}={value}" for name, value in {"LC_ALL": "C.UTF-8", **variables}.items()]
        top = shlex.join(["env", *settings, str(BINARY), "top", "-n", "0.1", "--root", str(root)])
        report = 'echo "exit $? $([ $was = $(stty -g) ] && echo sane)"'
        script = f"trap : INT QUIT; echo before; was=$(stty -g); {top}; {report}; cat"
        self("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script)
        self.wait_for("rocready top")
        self.pid = descendants(int(self("display", "-p", "#{pane_pid}")))[0]

    def wait_for(self, *texts):
        """A screen can be captured half drawn, so all that is expected of it must be waited for."""

        def shown():
            screen = self("capture-pane", "-p")
            return all(text in screen for text in texts) and screen

        return wait_for(shown, f"{texts!r} on the screen")


@pytest.fixture
def terminal(rocready, request):
    need(shutil.which("tmux"), "tmux")
    terminal = Terminal(rocready, f"rocready-test-{os.getpid()}-{id(request)}")
    yield terminal
    terminal("kill-server")


def test_eight_gpus_with_graphs_and_processes_fit_80_by_24(terminal, tmp_path):
    machine = Machine(tmp_path / "machine", *[MI300X] * 8)
    machine.add_process(100, "tr\033[2Jain", {7: 3 << 30})
    terminal.start(machine.root)
    lines = terminal.wait_for("▃▃▃▃▃", "GPU 0 memory 25%", "tr\\x1b[2Jain").splitlines()
    assert lines[9].split()[:8] == ["7", "Instinct", "MI300X", "40%", "48.0/192G", "57C", "300W", "2100MHz"]
    assert "GPU 0 use 40%" in lines[11]
    assert "GPU 0 memory 25%" in lines[11]
    assert any(line.split() == ["7", "100", "3", "GiB", "tr\\x1b[2Jain"] for line in lines)

    machine.put(f"{machine.pci(0)}/gpu_busy_percent", 100)
    machine.put(f"{machine.pci(1)}/power/runtime_status", "suspended")
    terminal.wait_for("▃▃██")
    terminal.wait_for("asleep")
    terminal("send-keys", "Down", "Down", "Right", "Right")
    terminal.wait_for("GPU 2 temperature 52C", "GPU 2 power 300W")


def test_sixty_four_devices_scroll_and_survive_every_size(terminal, tmp_path):
    terminal.start(Machine(tmp_path / "machine", *[MI300X] * 64).root)
    terminal("send-keys", "End")
    terminal.wait_for("(devices 53-64 of 64)", ">63")
    for width, height in ((200, 90), (1, 1), (20, 3), (500, 5), (30, 60), (120, 40)):
        terminal("resize-window", "-x", str(width), "-y", str(height))
        wait_for(lambda: len(terminal("capture-pane", "-p").splitlines()) == height, "the resize")  # noqa: B023
    terminal.wait_for("(devices 37-64 of 64)", "GPU 63 power")


def test_partitions_share_their_devices_line(terminal, tmp_path):
    terminal.start(Machine(tmp_path / "machine", *[MI300X] * 8, partitions=8).root, LC_ALL="C")
    screen = terminal.wait_for(" 56-63 ", "64 GPUs")
    assert screen.isascii()


def test_a_hung_sensor_does_not_hang_it(terminal, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    terminal.start(machine.root, **misbehaving_reads(tmp_path, "hwmon3/temp2_input", "hang"))
    terminal.wait_for("no answer")
    machine.put(f"{machine.pci(1)}/gpu_busy_percent", 77)
    terminal.wait_for("77%")


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ("q", 0),
        ("Escape", 0),
        ("C-c", 130),
        ("C-\\", 131),
        (signal.SIGTERM, 143),
        (signal.SIGHUP, 129),
        (signal.SIGABRT, 134),
    ],
)
def test_the_terminal_is_restored_on_every_exit(terminal, tmp_path, how, status):
    terminal.start(Machine(tmp_path / "machine", MI300X).root)
    if isinstance(how, str):
        terminal("send-keys", how)
    else:
        os.kill(terminal.pid, how)
    screen = terminal.wait_for(f"exit {status} sane")
    assert ("before" in screen, "rocready top" in screen) == (True, False)
    assert terminal("display", "-p", "#{cursor_flag} #{alternate_on}") == "1 0\n"


def test_it_ends_with_its_terminal(terminal, tmp_path):
    terminal.start(Machine(tmp_path / "machine", MI300X).root)
    terminal("kill-server")
    wait_for(lambda: not alive([terminal.pid]), "top to end")


def test_without_a_terminal(rocready):
    assert "top needs a terminal" in rocready("top").err
    assert rocready("top", "--json").json.keys() == rocready("gpus", "--json").json.keys()
