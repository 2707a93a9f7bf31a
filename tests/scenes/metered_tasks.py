"""Runs many_tasks.py, with its arguments, in a second thread, and then metered.py in the first."""
import runpy
import signal
import threading

import common
import metered

started = threading.Event()
common.say = lambda line: started.set()
threading.Thread(target=runpy.run_module, args=["many_tasks"], daemon=True).start()
started.wait()
signal.signal(signal.SIGUSR1, lambda *_: metered.asked.append(True))
metered.descend(27)
