"""Reads the tables of a profile's summary."""
import re

from .product import run


def summary(*arguments, **options):
    return run("report", *arguments, **options).stdout


def section(text, title):
    """The lines of the section whose heading begins so, without the heading."""
    [found] = [part for part in text.split("\n\n") if part.startswith(title)]
    return found.splitlines()[1:]


def costly_lines(text):
    """Maps the name of each line, such as "f (a.py:3)", to its percentages and its `source`."""
    titles, *rows = section(text, ("Your lines that cost most", "The lines that cost most"))
    columns = [titles[at:at + 7].strip() for at in range(1, len(titles), 7)]
    lines = {}
    for row in rows:
        cells = row[:len(titles)].split()
        if len(cells) == len(columns) and cells[0].endswith("%"):
            name, _, source = row[len(titles):].strip().partition("  ")
            lines[name] = {"source": source.strip(), **{
                column: float(cell.strip("%-") or 0) for column, cell in zip(columns, cells)}}
    return lines


def thread_times(text):
    """Maps each thread's name to its seconds."""
    rows = [row.split(None, 5) for row in section(text, "Time by thread")[1:]]
    return {re.search('"(.*)"', row[5])[1]: dict(zip(["wall", "cpu", "gil", "no CPU", "idle"],
                                                     map(float, row[:5])))
            for row in rows if '"' in row[5]}


def changes(text, title="Lines that changed"):
    """The rows of a table of changes, each as its name, its two rates and the rest of the row."""
    if title not in text:
        return []
    rows = [re.match(r" +[-+]\S+ +±\S+ +(\S+) +(\S+)  (.*?)(?:  +(.*))?$", row)
            for row in section(text, title)[1:]]
    return [(row[3], float(row[1]), float(row[2]), row[4]) for row in rows if row]
