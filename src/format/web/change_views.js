// The comparisons of a profile's page: with a baseline, and between ranks. lwpstack has worked them
// out for the whole recordings, as it needs more than the page holds to tell a change from noise.
/* global pageData, byId, element, headings, numberCell, stackedBar, highlightPython */
/* global flameGraphWithControls */
/* exported showComparison, showPeers */
"use strict";

function changeTable(changes, titles, hasSource) {
  const rows = changes.map(({ name, detail, before, after, noise }) => element("tr", {},
    numberCell(`${after > before ? "+" : "−"}${Math.abs(after - before).toFixed(3)}`,
      after > before ? "grew" : "shrank"),
    numberCell(`±${noise.toFixed(3)}`, "dim"), numberCell(before.toFixed(3)), numberCell(after.toFixed(3)),
    element("td", { className: "tight" }, element("span", { className: "name", title: name }, name)),
    element("td", { className: hasSource ? "rest" : "rest dim" },
      detail && hasSource ? element("code", {}, highlightPython(detail)) : detail)));
  return element("table", {}, headings([...titles, ""]), element("tbody", {}, rows));
}

function showComparison({ baseline, caveats, noise, lines, awaits, functions, boxes }) {
  const numbers = [" Change", " Noise", " Before", " After"];
  byId("comparison").hidden = false;
  byId("baseline").textContent =
    `since ${baseline}; ${pageData.mode} time of the whole runs, in seconds for each second`;
  byId("changes").append(...caveats.map((text) => element("p", { className: "caveat" }, text)));
  if (lines.length) byId("changes").append(changeTable(lines, [...numbers, "Line"], true));
  if (awaits.length) byId("changes").append(changeTable(awaits, [...numbers, "Await, in tasks"], true));
  if (functions.length) {
    byId("changes").append(element("details", { open: !lines.length },
      element("summary", {}, "Functions that changed, with what they call"),
      changeTable(functions, [...numbers, "Function"], false)));
  }
  if (!lines.length && !awaits.length && !functions.length) {
    byId("changes").append(element("p", {},
      `No rate has changed by more than the sampling noise, which is up to ${noise.toFixed(3)}.`));
  }
  flameGraphWithControls("change-").show(boxes);
}

function showPeers({ noun, all, outliers }, chooseGroup) {
  const section = byId("peers");
  section.hidden = false;
  section.querySelector("h2").textContent = noun === "rank" ? "Ranks" : "Processes";
  section.querySelector(".hint").textContent =
    `${pageData.mode} time of the whole run, in seconds for each second`;
  for (const { title, lines } of outliers) {
    section.append(element("h3", {}, title),
      changeTable(lines, [" Excess", " Noise", " Peers", " Its", "Line"], true));
  }
  if (!outliers.length) {
    section.append(element("p", {}, `No ${noun} differs from its peers by more than the sampling noise.`));
  }
  const totalOf = (peer) => peer.rates.reduce((sum, rate) => sum + rate, 0);
  const longest = Math.max(...all.map(totalOf));
  const rows = all.map((peer) => {
    const group = pageData.groups.indexOf(peer.label);
    return element("tr", {},
      element("td", { className: "tight" }, element("button", {
        className: "link", disabled: group < 0, onclick: () => chooseGroup(group) }, peer.label)),
      numberCell(totalOf(peer).toFixed(2)), element("td", {}, stackedBar(peer.rates, longest)));
  });
  section.append(element("div", { className: "scrolls" }, element("table", {}, element("tbody", {}, rows))));
}
