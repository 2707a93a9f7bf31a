// Shows a source file with the share of the time that each line has.
/* global pageData, byId, element, percent, frameName, headings, numberCell */
/* exported SourceView, highlightPython */
"use strict";

// Splits one line into text and colored elements. A string that spans lines is not recognised.
function highlightPython(line) {
  const keywords = "and|as|assert|async|await|break|cdef|class|continue|cpdef|def|del|elif|else|except|" +
    "finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield";
  const token = new RegExp(`(#.*|"(?:\\\\.|[^"\\\\])*"|'(?:\\\\.|[^'\\\\])*'|\\b(?:${keywords})\\b)`);
  const classes = { "#": "comment", '"': "string", "'": "string" };
  return line.split(token).map((part, index) =>
    index % 2 ? element("span", { className: classes[part[0]] || "keyword" }, part) : part);
}

class SourceView {
  constructor() {
    this.pane = document.querySelector("#source .scrolls");
    this.file = -1;
    this.mixedView = 0;
    byId("file").addEventListener("change", () => this.choose(Number(byId("file").value)));
    byId("next-line").addEventListener("click", () => {
      const hot = this.hotLines();
      this.mark(hot[(hot.findIndex((sum) => sum.frame.line === this.line) + 1) % hot.length]?.frame.line);
    });
  }

  update(profile) {
    this.profile = profile;
    const { whole, sums } = profile.totals(this.mixedView, (frame) =>
      frame.function.file < 0 || !frame.line ? null : `${frame.function.file} ${frame.line}`);
    this.whole = whole;
    this.sums = pageData.sources.map(() => []);
    for (const sum of sums.values()) if (sum.total) this.sums[sum.frame.function.file].push(sum);
    const heat = (file) => this.sums[file].reduce((most, sum) => Math.max(most, sum.total), 0);
    const files = [...pageData.sources.keys()].filter((file) => this.sums[file].length || file === this.file);
    files.sort((a, b) => pageData.sources[b].own - pageData.sources[a].own || heat(b) - heat(a));
    byId("source").hidden = !files.length;
    byId("file").replaceChildren(...files.map((file) => element("option", { value: file },
      `${pageData.sources[file].name}, up to ${percent(heat(file), whole)}`)));
    if (this.file >= 0) {
      this.draw();
      this.showCalls();
    } else if (files.length) {
      const costliest = profile.lineCosts(false).lines.find((cost) => cost.frame.function.file >= 0);
      this.choose(costliest ? costliest.frame.function.file : files[0], costliest?.frame.line);
    }
  }

  // The sampled lines of the file, or of one function in it. Those with most own time come first.
  hotLines(inFunction) {
    return this.sums[this.file].filter((sum) => !inFunction || sum.frame.function.name === inFunction.name)
      .sort((a, b) => b.own - a.own || b.total - a.total);
  }

  choose(file, line, inFunction) {
    this.file = file;
    this.draw();
    this.mark(line || this.hotLines(inFunction)[0]?.frame.line);
  }

  // Goes to the frame's line or, if it has none, to the hottest line of its function.
  reveal(frame) {
    this.choose(frame.function.file, frame.line, frame.function);
    byId("source").scrollIntoView();
    this.pane.focus({ preventScroll: true });
  }

  showCalls() {
    const { callers, callees } = this.profile.neighbours(this.mixedView, this.file, this.line);
    const list = (title, calls) => calls.length && element("p", { className: "bar" },
      element("span", { className: "dim" }, `Line ${this.line} ${title}`),
      calls.slice(0, 5).map(([frame, time]) => element("button", {
        disabled: frame.function.file < 0, onclick: () => this.reveal(frame),
      }, `${frameName(frame)} ${percent(time, this.whole)}`)));
    byId("calls").replaceChildren(
      ...[list("is called from", callers), list("calls", callees)].filter(Boolean));
  }

  mark(line, scrolls = true) {
    this.line = line;
    this.showCalls();
    this.pane.querySelector(".chosen")?.classList.remove("chosen");
    const row = this.rows.get(line);
    row?.classList.add("chosen");
    if (row && scrolls) this.pane.scrollTop = row.offsetTop - this.pane.clientHeight / 2;
  }

  row(number, text, sum, hottest) {
    const share = (time) => (time ? percent(time, this.whole) : "");
    const strength = sum ? 0.08 + 0.45 * Math.sqrt(sum.total / hottest) : 0;
    const code = text === undefined
      ? element("span", { className: "dim" }, `in ${sum.frame.function.name}`)
      : highlightPython(text);
    return element("tr", {
      className: number === this.line ? "chosen" : "",
      onclick: () => sum && this.mark(number, false),
      style: sum && { background: `rgba(var(--heat), ${strength.toFixed(2)})` },
    }, numberCell(share(sum?.total)), numberCell(share(sum?.own)), numberCell(String(number), "dim"),
    element("td", { className: "code" }, code));
  }

  draw() {
    const source = pageData.sources[this.file];
    const text = source.text || {};
    const sums = new Map(this.sums[this.file].map((sum) => [sum.frame.line, sum]));
    const hottest = this.sums[this.file].reduce((most, sum) => Math.max(most, sum.total), 0);
    const numbers = [...new Set([...Object.keys(text).map(Number), ...sums.keys()])].sort((a, b) => a - b);
    const body = element("tbody", {});
    this.rows = new Map();
    numbers.forEach((number, index) => {
      if (index && numbers[index - 1] < number - 1 && number in text) {
        body.append(element("tr", {}, element("td", { colSpan: 3, className: "number dim" }, "⋮")));
      }
      this.rows.set(number, body.appendChild(this.row(number, text[number], sums.get(number), hottest)));
    });
    byId("file").value = this.file;
    byId("source-remark").textContent = (source.remark || "").replace(/^./, (c) => c.toUpperCase());
    this.pane.firstChild.replaceChildren(headings([" Total", " Own", " Line", ""]), body);
  }
}
