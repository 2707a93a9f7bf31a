"""The service does its work on a timer, and the main thread waits on an Event until Ctrl-C.

python: 2.7 3.4 3.12
verdict: none
"""
import os
import threading
import time


def back_up():
    while True:
        with open("backup", "w") as file:
            file.write("state")
        time.sleep(30)


class Service(object):
    def __init__(self):
        self.stopping = threading.Event()

    def serve(self):
        threading.Thread(target=back_up).start()
        os.write(1, b"ready\n")
        self.stopping.wait()


Service().serve()
