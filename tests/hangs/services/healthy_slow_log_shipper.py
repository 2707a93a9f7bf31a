"""Nothing is wrong: three threads log into a pipe that is always full, as its reader takes only a
page at a time. One of them waits for the pipe, and the others for the handler's lock.

python: 2.7 3.12
verdict: none
"""
import itertools
import logging
import os
import subprocess
import sys
import time

from support import mark, ready, start_thread, wait_for_marks


def ship_logs():
    for page in itertools.count():
        time.sleep(0.2)
        if not os.read(0, 4096):
            return
        if page == 3:
            mark("shipping")


def convert_rows():
    for row in itertools.count():
        logging.info("Converted row %d: %s", row, "x" * 300)


def main():
    shipper = subprocess.Popen([sys.executable, __file__, "ship"], stdin=subprocess.PIPE,
                               universal_newlines=True)
    logging.basicConfig(stream=shipper.stdin, level=logging.INFO)
    threads = [start_thread(convert_rows) for _ in range(3)]
    wait_for_marks("shipping")
    ready()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    if sys.argv[1:] == ["ship"]:
        ship_logs()
    else:
        main()
