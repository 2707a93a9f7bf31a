r"""Both consumers of a bounded queue have died of bad records. The producer waits for room in the
queue, the main thread joins the producer, and no other thread is left.

python: 2.7 3.8 3.14t
verdict: finding
says: feed_records
says: queue
"""
import threading

from support import mark, ready_when_stuck

try:
    from queue import Queue
except ImportError:
    from Queue import Queue

records = Queue(maxsize=10)
amounts = []


def book_records():
    while True:
        amounts.append(int(records.get()))


def feed_records():
    mark("feeding")
    for number in range(1000):
        records.put("n/a" if number % 100 == 99 else str(number))


def main():
    consumers = [threading.Thread(target=book_records) for _ in range(2)]
    producer = threading.Thread(target=feed_records)
    for thread in consumers + [producer]:
        thread.start()
    for thread in consumers:
        thread.join()
    ready_when_stuck("feeding")
    producer.join()


if __name__ == "__main__":
    main()
