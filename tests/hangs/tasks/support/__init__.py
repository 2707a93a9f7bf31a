"""Runs a real server on the job's own module, and sends it requests, all on loopback."""
import http.client
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

LOAD = """
import http.client, sys, threading
def ask():
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    while True:
        connection.request("GET", sys.argv[2])
        connection.getresponse().read()
for _ in range(8):
    threading.Thread(target=ask).start()
"""


def serve(job, program, *arguments):
    """Starts gunicorn or uvicorn with the job's `app`, and returns its port once it answers."""
    listener = socket.create_server(("127.0.0.1", 0))
    where = {"gunicorn": ["--pythonpath", Path(job).parent, "-b", f"fd://{listener.fileno()}"],
             "uvicorn": ["--app-dir", Path(job).parent, "--fd", str(listener.fileno())]}
    subprocess.Popen([sys.executable, "-m", program, *where[program], "--log-level", "error",
                      *arguments, Path(job).stem + ":app"], pass_fds=[listener.fileno()])
    port = listener.getsockname()[1]
    listener.close()
    send(port, "/").getresponse().read()
    return port


def send(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    return connection


def put_under_load(port, path):
    subprocess.Popen([sys.executable, "-c", LOAD, str(port), path])


def silent_upstream():
    """Returns the port of a server that accepts connections and never answers, and a semaphore that
    is released for each."""
    listener, accepted, kept = socket.create_server(("127.0.0.1", 0)), threading.Semaphore(0), []

    def accept():
        while True:
            kept.append(listener.accept())
            accepted.release()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1], accepted


def stay_ready():
    print("ready", flush=True)
    time.sleep(3600)
