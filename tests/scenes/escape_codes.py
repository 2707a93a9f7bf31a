"""A job with terminal control sequences and invalid UTF-8 in its thread's and its file's names."""
import sys
import threading

from common import park, say

threading.current_thread().name = "b\x1b[2J\x07"
with open("/proc/self/comm", "wb") as comm:
    comm.write(b"a\x1b[2J)\n\x07\xff (")
path = b"/\x1b]0;title\x07\r\n\x7f\xc2\x9b\xe2\x80\xae\xfe.py"
if sys.version_info[0] > 2:
    path = path.decode("utf-8", "surrogateescape")
eval(compile("say('ready'); park()", path, "exec"), {"say": say, "park": park})
