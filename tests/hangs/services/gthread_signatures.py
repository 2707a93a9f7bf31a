r"""A client has sent a key of four million bits. One call of pow() on it keeps the GIL for weeks,
and the worker's other requests and its main loop starve.

python: services
busy: yes
verdict: summary
says: check_signature
says: GIL
"""
import time
from pathlib import Path

from flask import Flask

from support import mark, ready, servers, wait_for_marks, wait_until

app = Flask(__name__)


def check_signature(signature, exponent, modulus):
    mark("checking")
    return pow(signature, exponent, modulus) == 1


@app.get("/verify/<int:bits>")
def verify(bits):
    modulus = (1 << bits) - 1
    return {"valid": check_signature(modulus // 7, modulus - 2, modulus)}


@app.get("/updates")
def updates():
    mark("following")
    for _ in range(600):
        time.sleep(0.1)
    return {"updates": []}


def user_ticks(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/stat").read_text().rpartition(")")[2].split()[11])


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--worker-class=gthread", "--threads=4", "--timeout=0",
                              workers=1)
    servers.send_until_marked("/updates", "following", 2)
    servers.send("/verify/4000000")
    checker, = wait_for_marks("checking")
    wait_until(lambda: user_ticks(checker) > 30)
    ready()
    server.wait()
