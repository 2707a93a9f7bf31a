"""Nothing is wrong: a process pool, a process executor and a thread executor have done their work,
and the main thread waits for more on its standard input. One task had failed with an exception.

python: 3.4 3.9 3.13
verdict: none
"""
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from support import ready


def parse(text):
    return int(text)


def main():
    processes = ProcessPoolExecutor(2)
    processes.submit(parse, "none").exception()
    pool = multiprocessing.Pool(2, maxtasksperchild=2)
    threads = ThreadPoolExecutor(3)

    def parse_everywhere(words):
        return [list(workers.map(parse, words)) for workers in (pool, processes, threads)]

    parse_everywhere(["1", "2", "3", "4", "5"])
    ready()
    for line in sys.stdin:
        parse_everywhere(line.split())


if __name__ == "__main__":
    main()
