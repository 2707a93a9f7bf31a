"""Starts real servers as children of a job, and sends them requests.

The ports are fixed, as each job has a network namespace of its own. Each server writes its output
to a log in the working folder. The application that a server loads is the job's own file.
"""
import ctypes
import os
import pwd
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from . import start_thread, wait_for_marks, wait_until

HOST = "127.0.0.1"
WEB_PORT = 8000
POSTGRES_PORT = 5432
REDIS_PORT = 6379
WEB_URL = f"http://{HOST}:{WEB_PORT}"
DATABASE_URL = f"postgresql+psycopg2://shop@{HOST}:{POSTGRES_PORT}/postgres"
REDIS_URL = f"redis://{HOST}:{REDIS_PORT}/0"
IPC_RMID = 0

# No request of a job may go through a proxy that the environment names.
os.environ["no_proxy"] = "*"


def _program(name):
    return str(Path(sys.executable).with_name(name))


def _start(name, *arguments, **options):
    environment = dict(os.environ, PYTHONPATH=str(Path(__file__).resolve().parents[1]))
    with open(f"{name}.log", "ab") as log:
        return subprocess.Popen([_program(name), *arguments], stdin=subprocess.DEVNULL, stdout=log,
                                stderr=log, env=environment, **options)


def _listens(port):
    """Looks the port up in the kernel's table, as a trial connection would occupy a worker."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


def _serve(port, name, *arguments, **options):
    if _listens(port):
        raise RuntimeError(f"Port {port} is taken. Give the job a network namespace of its own.")
    server = _start(name, *arguments, **options)
    wait_until(lambda: server.poll() is not None or _listens(port))
    if server.returncode is not None:
        raise RuntimeError(Path(f"{name}.log").read_text())
    return server


def gunicorn(job, *options, workers):
    """Serves the job's `app`, and returns once every worker has loaded it."""
    Path("gunicorn.conf.py").write_text(
        "from support import mark\n\n\ndef post_worker_init(worker):\n    mark('booted')\n")
    server = _serve(WEB_PORT, "gunicorn", f"--bind={HOST}:{WEB_PORT}", f"--workers={workers}",
                    f"--control-socket={Path('gunicorn.ctl').resolve()}", *options,
                    f"{Path(job).stem}:app")
    wait_for_marks("booted", workers)
    return server


def uwsgi(job, *options, workers):
    """Serves the job's `app`, which the master loads before it forks."""
    server = _serve(WEB_PORT, "uwsgi", f"--http-socket={HOST}:{WEB_PORT}", "--master", "--need-app",
                    f"--processes={workers}", f"--home={sys.prefix}", "--disable-logging",
                    f"--module={Path(job).stem}:app", *options)
    wait_until(lambda: f"spawned uWSGI worker {workers} " in Path("uwsgi.log").read_text())
    return server


def celery(job, *options, workers):
    """Starts Redis, and a prefork worker for the job's `app`."""
    _serve(REDIS_PORT, "redis-server", "--bind", HOST, "--port", str(REDIS_PORT), "--save", "")
    server = _start("celery", f"--app={Path(job).stem}:app", "worker", "--pool=prefork",
                    f"--concurrency={workers}", "--hostname=worker@localhost", "--loglevel=INFO",
                    *options)
    wait_until(lambda: "worker@localhost ready." in Path("celery.log").read_text())
    return server


def postgres():
    """Starts a new database as the user nobody, who must be able to reach the working folder."""
    nobody = pwd.getpwnam("nobody")
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    data = Path("database").resolve()
    data.parent.chmod(data.parent.stat().st_mode | 0o011)
    data.mkdir(mode=0o700)
    os.chown(data, nobody.pw_uid, nobody.pw_gid)
    if _start("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=shop",
              "--set=dynamic_shared_memory_type=mmap", "--set=shared_buffers=16MB", data,
              **identity).wait():
        raise RuntimeError(Path("initdb.log").read_text())
    server = _serve(POSTGRES_PORT, "postgres", "-D", data, "-h", HOST, "-p", str(POSTGRES_PORT),
                    "-k", "", "-F", **identity)
    wait_until(lambda: "ready to accept connections" in Path("postgres.log").read_text())

    # A killed server would leave its System V segment behind, unless that is marked for removal.
    segment = int((data / "postmaster.pid").read_text().splitlines()[6].split()[1])
    ctypes.CDLL(None).shmctl(segment, IPC_RMID, None)
    return server


def get(path):
    with urllib.request.urlopen(WEB_URL + path, timeout=60) as response:
        return response.read()


def send(path):
    """Sends a request and leaves, like a visitor who gives up before the answer comes."""
    with socket.create_connection((HOST, WEB_PORT)) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: {HOST}\r\n\r\n".encode())


def send_until_marked(path, name, count):
    """Sends requests one by one until this many threads have left the mark."""
    for number in range(1, count + 1):
        send(path)
        wait_for_marks(name, number)


def keep_visiting(path, clients, pause_s):
    """Starts clients that repeat a request for ever, and returns once each has had an answer."""
    served = set()

    def visit(client):
        while True:
            get(path)
            served.add(client)
            time.sleep(pause_s)

    for client in range(clients):
        start_thread(visit, client)
    wait_until(lambda: len(served) == clients)
