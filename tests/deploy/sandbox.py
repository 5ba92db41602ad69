"""Containers without an engine: a command in its own namespaces, on a network that leads nowhere else."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from tests.helpers import INTERRUPTIBLE, need, wait_until

# Enough for useradd and pip. A build needs the same from Docker.
ROOT_CAPABILITIES = ("chown", "dac_override", "fowner", "fsetid", "kill", "setgid", "setuid")
DEBIAN_LOGIN = "HOME_MODE 0700\nUID_MAX 60000\nUSERGROUPS_ENAB yes\n"


@dataclass(frozen=True)
class Mount:
    source: Path | str
    target: str
    read_only: bool = True


@dataclass(frozen=True)
class Container:
    root: Path
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    host_name: str = "localhost"
    user: str = "0"  # uid, or uid:gid
    extra_group: int | None = None
    capabilities: tuple[str, ...] = ROOT_CAPABILITIES  # only root keeps them
    folder: str = "/"
    read_only: bool = False
    mounts: tuple[Mount, ...] = ()
    tmpfs: tuple[str, ...] = ()
    memory: int | None = None
    own_cgroup: bool = False  # one that it may divide further, as systemd does
    stop_signal: str = "SIGTERM"


def need_namespaces():
    need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux, to run as other users")
    for tool in ("bwrap", "ip", "nsenter", "setpriv", "unshare"):
        need(shutil.which(tool), tool)
    trial = subprocess.run(["unshare", "--mount", "--net", "--pid", "--fork", "true"], capture_output=True, text=True)
    need(trial.returncode == 0, f"namespaces: {trial.stderr}")


def bare_system(root):
    """A root folder with the one user root. It borrows this machine's /usr when it runs."""
    for name in ("etc/default", "etc/skel", "home", "opt", "run", "srv", "tmp", "var/lib", "var/cache", "var/tmp"):
        (root / name).mkdir(parents=True)
    for folder in (root, *root.rglob("*")):
        folder.chmod(0o1777 if folder.name == "tmp" else 0o755)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    settings = {"passwd": "root:x:0:0::/root:/bin/sh\n", "group": "root:x:0:\n", "login.defs": DEBIAN_LOGIN}
    for name, text in settings.items():
        (root / "etc" / name).write_text(text)
    return root


class Running:
    def __init__(self, container, process, log):
        self.container, self.process, self.log = container, process, log

    @property
    def first_process(self):
        """The one that is PID 1 inside."""
        return psutil.Process(self.process.pid).children()[0]

    def wait(self, seconds=240):
        """The exit code."""
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(seconds)
        raise AssertionError(f"{self.container.command} did not end:\n{self.log.read_text()}")

    def kill(self):
        """A namespace ends with its first process. bwrap cannot signal one that has become another user."""
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess, IndexError):
                self.first_process.kill()
        self.process.kill()
        self.process.wait()

    def wait_until(self, condition):
        """Fails at once if it ends first."""
        wait_until(lambda: condition() or self.process.poll() is not None, 240)
        assert condition(), self.log.read_text()

    def wait_for_line(self, text):
        self.wait_until(lambda: text in self.log.read_text())

    def execute(self, *command):
        """Run a command inside it, as root, and give what that prints."""
        enter = [shutil.which("nsenter"), f"--target={self.first_process.pid}", "--mount", "--net", "--pid", "--root"]
        done = subprocess.run(
            [*enter, "--wd", *command], env=self.container.environment, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextmanager
def running(container, scratch, network=("unshare", "--net")):
    """`network` is the command that puts it on one. Its log is printed at the end, for pytest to show on a failure."""
    scratch = Path(tempfile.mkdtemp(dir=scratch))
    log = scratch / "log"
    with ExitStack() as stack:
        prefix = list(network)
        if container.own_cgroup:
            need(cgroup_of_this_process(""), "a cgroup2 hierarchy that can be written")
            prefix += _joining(stack.enter_context(_child_cgroup("")))
        if container.memory and cgroup_of_this_process("memory"):
            group = stack.enter_context(_child_cgroup("memory"))
            (group / "memory.limit_in_bytes").write_text(str(container.memory))
            prefix += _joining(group)
        prefix += INTERRUPTIBLE
        command = [*prefix, *_namespaces(container, scratch), *_last_steps(container), *container.command]
        output = stack.enter_context(log.open("wb"))
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, umask=0o022)
        started = Running(container, process, log)
        try:
            yield started
        finally:
            started.kill()
            print(f"--- {' '.join(container.command)}\n{log.read_text()}")


def _account(container):
    """The uid, gid and home, as a runtime finds them. A uid that the image does not know gets the group 0 and /."""
    uid, _, gid = container.user.partition(":")
    accounts = [line.split(":") for line in (container.root / "etc/passwd").read_text().splitlines()]
    own_gid, home = next(((fields[3], fields[5]) for fields in accounts if fields[2] == uid), ("0", "/"))
    return uid, gid or own_gid, home


def _namespaces(container, scratch):
    words = ["bwrap", "--die-with-parent", "--as-pid-1", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
    words += ["--unshare-cgroup", "--cap-add", "ALL", "--bind", container.root, "/", "--ro-bind", "/usr", "/usr"]
    words += ["--hostname", container.host_name, "--proc", "/proc", "--dev", "/dev"]
    for settings in ("/sys", "/proc/sys"):  # these are the machine's, and systemd would tune them
        words += ["--ro-bind", settings, settings]
    for folder in ("/dev/shm", *container.tmpfs):
        words += ["--perms", "1777", "--tmpfs", folder]
    limits = scratch / "cgroup"
    limits.mkdir(mode=0o755)
    (limits / "memory.max").write_text(str(container.memory or "max"))  # where Dask looks for the container's limit
    for mount in (Mount(limits, "/sys/fs/cgroup"), *container.mounts):
        words += ["--dir", Path(mount.target).parent]  # missing folders get 0755, as from Docker, and not 0700
        words += ["--ro-bind" if mount.read_only else "--bind", mount.source, mount.target]
    if container.read_only:
        words += ["--remount-ro", "/"]
    words += ["--clearenv"]
    for name, value in ({"HOME": _account(container)[2]} | container.environment).items():
        words += ["--setenv", name, value]
    return words


def _last_steps(container):
    """Finish the mounts, become the user, and only then enter the working directory."""
    mounts = [f"mount -o remount,bind,noexec {folder}" for folder in container.tmpfs]
    if container.own_cgroup:
        mounts.append("mount -t cgroup2 cgroup2 /sys/fs/cgroup")
    uid, gid, _ = _account(container)
    groups = f"--groups={container.extra_group}" if container.extra_group else "--clear-groups"
    kept = ",".join(["-all", *(f"+{name}" for name in container.capabilities)])
    return [
        *("sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"),
        *("setpriv", f"--reuid={uid}", f"--regid={gid}", groups, "--inh-caps=-all", f"--bounding-set={kept}"),
        *("env", f"--chdir={container.folder}"),
    ]


def cgroup_of_this_process(controller):
    """The folder for a controller of cgroup v1, or for v2 given "". None if nothing can be made in it."""
    memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = [path for _, controllers, path in memberships if controllers == controller]
    hierarchies = [controller] if controller else ["unified", ""]
    folders = [Path(f"/sys/fs/cgroup/{hierarchy}{path}") for hierarchy in hierarchies for path in paths]
    return next((folder for folder in folders if os.access(folder / "cgroup.procs", os.W_OK)), None)


@contextmanager
def _child_cgroup(controller):
    """Below our own, so that the limits on the tests hold for it too."""
    group = cgroup_of_this_process(controller) / f"cvi-batch-{uuid.uuid4().hex}"
    group.mkdir()
    try:
        yield group
    finally:
        wait_until(lambda: not any(file.read_text() for file in group.rglob("cgroup.procs")))
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()


def _joining(group):
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]


class Network:
    """Hosts that find each other by name, on a switch that is itself in a namespace. This machine has no port on it."""

    def __init__(self, scratch, stack):
        self.scratch, self.stack = scratch, stack
        self.hosts_file = scratch / "hosts"
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        self.count = 0
        self.switch = self._namespace()
        _ip(self.switch, "link add switch up type bridge")

    def host(self, name):
        """Add one, and give the command that runs another on it."""
        self.count += 1
        address, host = f"10.0.0.{self.count}", self._namespace()
        _ip(self.switch, f"link add port{self.count} up master switch type veth peer name eth0 netns {host}")
        _ip(host, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")
        with self.hosts_file.open("a") as file:
            print(address, name, file=file)
        return _entering(host)

    def start(self, name, container):
        named = replace(container, host_name=name, mounts=(*container.mounts, Mount(self.hosts_file, "/etc/hosts")))
        return self.stack.enter_context(running(named, self.scratch, self.host(name)))

    def _namespace(self):
        """The id of a process that holds a new one for as long as its input is open."""
        command = ["unshare", "--net", "sh", "-c", "echo made && exec cat"]
        holder = self.stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline()
        return holder.pid


def _entering(pid):
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


def _ip(pid, *commands):
    subprocess.run([*_entering(pid), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
