"""The main thread, while it imports a module, joins a thread that waits for the import lock of that
module.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: deadlock
says: warmup
says: import
says: plugin
"""
import sys
import tempfile

PLUGIN = """
import os, threading
def warm():
    import plugin
thread = threading.Thread(target=warm, name="warmup")
thread.start()
os.write(1, b"ready\\n")
thread.join()
"""
folder = tempfile.mkdtemp()
sys.path.insert(0, folder)
with open(folder + "/plugin.py", "w") as file:
    file.write(PLUGIN)
__import__("plugin")
