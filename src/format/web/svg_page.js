// Makes the flame graph of an SVG file interactive, starting from the boxes that the file has.
/* global FlameGraph */
"use strict";

(function () {
  const byId = (id) => document.getElementById(id);
  const search = byId("search");
  const boxes = Array.from(byId("frames").children, (node) => {
    const name = node.querySelector("text").textContent;
    return {
      name,
      detail: node.querySelector("title").textContent.slice(name.length + 2),
      fill: node.querySelector("rect").getAttribute("fill"),
      start: Number(node.dataset.start),
      width: Number(node.dataset.width),
      depth: Number(node.dataset.depth),
    };
  });
  const graph = new FlameGraph(byId("frames"), {
    describe(box) {
      byId("details").textContent = `${box.name}: ${box.detail}`;
    },
    changed() {
      byId("reset").style.display = graph.focus === graph.root ? "none" : "inline";
      byId("matched").textContent = graph.matchText();
    },
  });
  graph.show(boxes);
  byId("reset").addEventListener("click", () => graph.zoom(graph.root));
  search.addEventListener("input", () => graph.search(search.value));
  window.addEventListener("keydown", (event) => {
    const asksToFind = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (event.key === "Escape") {
      search.value = "";
      graph.search("");
      graph.zoom(graph.root);
    } else if (asksToFind && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
})();
