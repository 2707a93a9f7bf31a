"""The child waits for a buffered file's lock, whose owner did not come along in the fork.

python: 3.4 3.12 3.15
verdict: finding
kind: orphaned-lock
says: fork
"""
import os
import select
import threading

r, w = os.pipe()
log = os.fdopen(w, "wb")
t = threading.Thread(target=log.write, args=(b"x" * 300000,), name="chatter")
t.start()
select.select([r], [], [])
child = os.fork()
if child == 0:
    log.flush()
    os._exit(0)
left = 290000
while left > 0:
    left -= len(os.read(r, left))
t.join()
os.write(1, b"ready\n")
os.waitpid(child, 0)
