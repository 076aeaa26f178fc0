"""A process that imports the large libraries once, and forks a copy of itself for each stage.

Those imports take longer than many stages do. Only libraries are preloaded, so a stage still reads diffreplay's
code afresh, in its own job's environment. The launcher stands in for the copy: it passes signals on, and its death
ends the copy.
"""

import gc
import importlib
import json
import os
import runpy
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOCKET_VARIABLE = "DIFFREPLAY_WARM_SOCKET"
# glibc otherwise returns each large tensor's pages to the kernel and faults them in again, 4 KB at a time.
_MALLOC = {"mmap_threshold": 2**25, "trim_threshold": 2**30, "hugetlb": 1}
# A thread spins this often before it sleeps to wait for another. By default it spins so long that on busy cores the
# waiting takes many times as long as the work. If it slept at once, idle cores would lose half their speed.
SLEEPING_THREADS = {"GOMP_SPINCOUNT": "2000"}
STAGE_ENVIRONMENT = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items()),
    **SLEEPING_THREADS,
}

_PRELOADED = (
    "diffusers.models.autoencoders",
    "diffusers.models.unets.unet_2d",
    "diffusers.schedulers.scheduling_ddim",
    "torchmetrics.image.fid",
    "pandas",
    "pyarrow.parquet",
    "pydantic.main",
    "pydantic.type_adapter",
    "scipy.stats",
)
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CREDENTIALS = struct.Struct("iII")


@contextmanager
def warm_server(enabled: bool = True) -> Iterator[dict[str, str]]:
    """Start the server, and yield what launchers need in their environment.

    Launchers that come before the imports are done wait for them. A server that the environment names already is
    shared.
    """
    if not enabled or SOCKET_VARIABLE in os.environ:
        yield {}
        return
    name = f"diffreplay-{secrets.token_hex(16)}"
    # In Linux's abstract namespace, so that a kill leaves no file behind.
    with socket.create_server(f"\0{name}", family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno())]
        # Thread pools do not survive a fork, so none is started. Each stage sets torch's own threads.
        environment = STAGE_ENVIRONMENT | os.environ | {"OMP_NUM_THREADS": "1"}
        server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=environment)
    with server:
        try:
            yield {SOCKET_VARIABLE: name}
        finally:
            server.kill()


def run_forked(name: str, command: list[str]) -> int | None:
    """Have the server run a stage, and return its exit status. Return None if there is no server to start it."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(f"\0{name}")
            if not _is_same_user(connection):
                return None
            socket.send_fds(connection, [b"\n"], [sys.stdout.fileno(), sys.stderr.fileno()])
            request = {"argv": command, "folder": str(Path.cwd()), "environment": dict(os.environ), "path": sys.path}
            connection.sendall(json.dumps(request).encode() + b"\n")
            # The stage answers with its process id, and at its end with its exit status.
            replies = connection.makefile()
            process_id = int(replies.readline())
        except (OSError, ValueError):
            return None
        for number in _PASSED_ON:
            signal.signal(number, lambda received, _: os.kill(process_id, received))
        status = replies.readline()
        # A stage that ends without a word was killed.
        return int(status) if status else 128 + signal.SIGKILL


def _is_same_user(connection: socket.socket) -> bool:
    # An abstract socket has no permissions, so anyone on the machine could connect to it.
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _process, user, _group = _CREDENTIALS.unpack(credentials)
    return user == os.geteuid()


def _copies_can_use_the_gpu() -> bool:
    """Try it in a copy, as any library may have started CUDA. Where there is no GPU, there is nothing to spoil."""
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return True
    copy = os.fork()
    if copy == 0:
        try:
            torch.ones(1, device="cuda").add(1).item()
            os._exit(0)
        finally:
            os._exit(1)
    _, status = os.waitpid(copy, 0)
    return status == 0


def _serve(listener: socket.socket) -> None:
    for number in _PASSED_ON:
        signal.signal(number, signal.SIG_IGN)
    _exit_when_closed(sys.stdin.fileno())
    gc.disable()
    # Importing diffusers looks for a GPU. By default torch starts CUDA for that, and no forked copy could then use it.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for library in _PRELOADED:
        importlib.import_module(library)
    # The server's one other thread only waits on a pipe, and holds no lock that a copy could need.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    if not _copies_can_use_the_gpu():
        # Each launcher then starts its stage in a new process.
        os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Otherwise each copy's collector would visit, and so duplicate, every page of the libraries.
    gc.freeze()
    gc.enable()
    while True:
        connection, _ = listener.accept()
        with connection:
            if _is_same_user(connection) and os.fork() == 0:
                try:
                    listener.close()
                    _become_stage(connection)
                finally:
                    os._exit(0)


def _become_stage(connection: socket.socket) -> None:
    for number in (*_PASSED_ON, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _take_launchers_place(connection)
    connection.sendall(b"%d\n" % os.getpid())
    _exit_when_closed(connection.fileno())
    # The stage must import diffreplay afresh, as its code may have been edited since the server started.
    for name in list(sys.modules):
        if name.partition(".")[0] == "diffreplay":
            del sys.modules[name]
    status = _run_script(sys.argv[0])
    sys.stdout.flush()
    sys.stderr.flush()
    connection.sendall(b"%d\n" % status)


def _take_launchers_place(connection: socket.socket) -> None:
    """Take over the launcher's output, arguments, folder and environment."""
    _, (stdout, stderr), _, _ = socket.recv_fds(connection, bufsize=1, maxfds=2)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    request = json.loads(connection.makefile().readline())
    sys.argv = request["argv"]
    sys.path[:] = request["path"]
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    # The temporary folder would otherwise stay the server's, whatever TMPDIR now says.
    tempfile.tempdir = None


def _run_script(path: str) -> int:
    """Run a script as Python would, and return its exit status."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None:
            return 0
        return stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _exit_when_closed(descriptor: int) -> None:
    """End this process when the other end of a pipe or socket closes, however its owner died."""

    def watch() -> None:
        try:
            os.read(descriptor, 1)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
