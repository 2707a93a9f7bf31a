// The summary of a profile's page, and its table of functions.
/* global pageData, byId, element, highlightPython, FOUND_BY_GUESS */
/* exported percent, seconds, stackedBar, headings, numberCell, frameName, SummaryView, FunctionTable */
"use strict";

const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const numberCell = (text, className = "") => element("td", { className: `number ${className}` }, text);

function seconds(time) {
  if (time >= 120) return `${(time / 60).toFixed(1)} min`;
  return time >= 0.1 || !time ? `${time.toFixed(2)} s` : `${(time * 1000).toFixed(1)} ms`;
}

// Names a frame, as in "load (train.py:41)".
function frameName({ function: { name, where }, line }) {
  if (!where) return name;
  const file = where.split("/").slice(where.endsWith("/__init__.py") ? -2 : -1).join("/");
  return `${name} (${file}${line ? `:${line}` : ""})`;
}

// Makes a bar with a part for each kind of time. `longest` is the time that would fill its place.
function stackedBar(times, longest) {
  const total = times.reduce((sum, time) => sum + time, 0);
  const parts = pageData.kinds.map((kind, index) => times[index] && element("span", {
    title: `${kind.meaning}: ${percent(times[index], total)}`,
    style: { width: `${(100 * times[index]) / total}%`, background: kind.color },
  }));
  return element("div", { className: "stacked", style: { width: `${(100 * total) / longest}%` } }, parts);
}

// Makes a table's head. A title that begins with a space is of a column of numbers.
function headings(titles) {
  const cells = titles.map((title) => element("th", { className: title[0] === " " ? "number" : "" }, title));
  return element("thead", {}, element("tr", {}, cells));
}

class SummaryView {
  constructor(showSource) {
    this.showSource = showSource;
    const rows = pageData.loopBlockers.map(({ name, total, asleep }) => element("tr", {},
      numberCell(percent(total, 100), "own"), numberCell(percent(asleep, 100), "dim"),
      element("td", { className: "rest", title: name }, name)));
    byId("loop").hidden = !rows.length;
    byId("loop").append(
      headings([" Total", " Asleep", "Calls that blocked the event loop, as a share of its whole time"]),
      element("tbody", {}, rows));
  }

  lineRow(cost, sum, longest, kinds) {
    const source = pageData.sources[cost.frame.function.file];
    const text = source?.text?.[cost.frame.line]?.trim();
    const name = frameName(cost.frame);
    const share = (time) => (time >= sum.total / 2000 ? percent(time, sum.total) : "");
    const link = element("button", {
      className: "link name", title: name, disabled: !source, onclick: () => this.showSource(cost.frame),
    }, name);
    return element("tr", {},
      numberCell(percent(cost.total, sum.total), "own"),
      element("td", { className: "tight optional" },
        element("div", { className: "track" }, stackedBar(cost.times, longest))),
      kinds.map((kind) => numberCell(share(cost.times[kind]), "dim optional")),
      element("td", { className: "tight" }, link),
      element("td", { className: "rest", title: text || "" },
        text && source.unchecked && element("span", { className: "caveat" }, "unchecked: "),
        text && element("code", {}, highlightPython(text))));
  }

  fillLines(table, { sum, lines }, title, kinds) {
    const notable = lines.filter((cost, index) => !index || cost.total >= sum.total / 200);
    const shown = [
      ...notable.filter((cost) => !cost.frame.function.isNote).slice(0, 10),
      ...notable.filter((cost) => cost.frame.function.isNote).slice(0, 3),
    ];
    const head = headings([" Total", "", ...kinds.map((kind) => ` ${pageData.kinds[kind].name}`), title, ""]);
    for (const cell of Array.from(head.rows[0].cells).slice(1, -2)) cell.classList.add("optional");
    table.hidden = !shown.length;
    table.replaceChildren(head,
      element("tbody", {}, shown.map((cost) => this.lineRow(cost, sum, lines[0].total, kinds))));
  }

  update(profile, settings) {
    const costs = profile.lineCosts(false);
    const { sum } = costs;
    const kinds = [...pageData.kinds.keys()].filter((kind) => sum.times[kind] > sum.total / 200);
    const legend = kinds.map((kind) => element("span", {},
      element("i", { className: "swatch", style: { background: pageData.kinds[kind].color } }),
      element("b", {}, percent(sum.times[kind], sum.total)), ` ${pageData.kinds[kind].meaning}`));
    byId("kinds").replaceChildren(
      stackedBar(sum.times, sum.total), element("div", { className: "bar" }, legend));
    const aside = profile.idleTime ? `; ${seconds(profile.idleTime)} of idle time is set aside` : "";
    byId("scope").textContent = sum.total
      ? `${seconds(sum.total)} of ${settings.mode} time${aside}`
      : `No ${settings.mode} time is in this selection${aside}`;
    const title = pageData.hasOwnCode ? "Your lines that cost most" : "The lines that cost most";
    this.fillLines(byId("lines"), costs, title, kinds);
    this.fillLines(byId("tasks"), profile.lineCosts(true), "Where tasks were suspended", []);
  }
}

class FunctionTable {
  constructor(showSource) {
    this.showSource = showSource;
    this.table = document.querySelector("#functions table");
    this.columns = [
      { title: " Own", value: (sum) => -sum.own },
      { title: " Total", value: (sum) => -sum.total },
      { title: "Function", value: (sum) => sum.frame.function.name },
      { title: "File or module", value: (sum) => sum.frame.function.where || "" },
    ];
    this.order = this.columns[0];
    this.direction = 1;
    this.table.append(headings(this.columns.map((column) => column.title)), element("tbody", {}));
    this.columns.forEach((column, index) => {
      column.cell = this.table.tHead.rows[0].cells[index];
      column.cell.colSpan = index < 2 ? 2 : 1;
      column.cell.replaceChildren(
        element("button", { className: "link", onclick: () => this.sortBy(column) }, column.title.trim()));
    });
    byId("filter").addEventListener("input", () => this.draw());
  }

  sortBy(column) {
    this.direction = column === this.order ? -this.direction : 1;
    this.order = column;
    this.draw();
  }

  update(profile, settings) {
    const { whole, sums } = profile.totals(
      settings.view, (frame) => (frame.function.countsForCaller ? null : frame.function));
    this.whole = whole;
    this.sums = Array.from(sums.values()).filter((sum) => sum.total);
    this.draw();
  }

  row(sum) {
    const { name, where, color, isOwn, file } = sum.frame.function;
    const link = element("button", {
      className: `link name ${isOwn ? "own" : ""}`, title: name, disabled: file < 0,
      onclick: () => this.showSource({ function: sum.frame.function }),
    }, element("i", { className: "swatch", style: { background: color } }),
    sum.certainty === FOUND_BY_GUESS && element("span", { className: "caveat", title: "guessed" }, "? "),
    name);
    return element("tr", {},
      [sum.own, sum.total].flatMap((time) => [
        numberCell(percent(time, this.whole)), numberCell(seconds(time), "dim")]),
      element("td", {}, link), element("td", { className: "rest dim" }, where));
  }

  draw() {
    const maxRows = 200;
    const filter = byId("filter").value.toLowerCase();
    const matching = this.sums.filter(({ frame: { function: { name, where } } }) =>
      `${name} ${where || ""}`.toLowerCase().includes(filter));
    const { value } = this.order;
    matching.sort((a, b) =>
      this.direction * ((value(a) > value(b)) - (value(a) < value(b))) || b.total - a.total);
    for (const column of this.columns) column.cell.removeAttribute("aria-sort");
    const isDescending = (this.order.title[0] === " ") === (this.direction > 0);
    this.order.cell.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    this.table.tBodies[0].replaceChildren(...matching.slice(0, maxRows).map((sum) => this.row(sum)));
    byId("function-count").textContent = matching.length > maxRows ? `${maxRows} of ${matching.length}` : "";
  }
}
