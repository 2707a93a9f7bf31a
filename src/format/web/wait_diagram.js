// Draws who waits for whom. Waiters are above what they wait for, so root blockers are at the bottom,
// and an arrow that goes up closes a cycle.
/* global byId, element */
/* exported WaitDiagram */
"use strict";

class WaitDiagram {
  // `showEntry` is called with the index of a node's entry in the summary when that node is chosen.
  constructor({ nodes, edges }, showEntry) {
    this.edges = edges.map((edge) => ({ ...edge, from: nodes[edge.from], to: nodes[edge.to] }));
    const linked = nodes.filter((node) => this.edges.some((edge) => edge.from === node || edge.to === node));
    // A cycle is entered where an outsider waits for it, which puts the outsider above all of it.
    const isAwaited = (node) => this.edges.some((edge) => edge.to === node);
    for (const node of [...linked.filter((each) => !isAwaited(each)), ...linked]) this.measure(node);
    const layers = [];
    for (const node of linked) (layers[node.height] = layers[node.height] || []).push(node);
    layers.forEach((layer) => {
      // Each node goes near those that it waits for, so that few arrows cross.
      for (const node of layer) {
        const below = this.edgesFrom(node).map((edge) => edge.to.order).filter((order) => order >= 0);
        node.centre = below.reduce((sum, order) => sum + order, 0) / (below.length || 1);
      }
      layer.sort((a, b) => a.centre - b.centre);
      layer.forEach((node, index) => (node.order = (index + 0.5) / layer.length));
      const boxes = layer.map((node) => this.makeNode(node, showEntry));
      byId("arrows").after(element("div", { className: "layer" }, boxes));
    });
    window.addEventListener("resize", () => this.drawArrows());
    this.drawArrows();
  }

  edgesFrom(node) {
    return this.edges.filter((edge) => edge.from === node);
  }

  // A node's height is the length of its longest chain of waits, without the edges that close a cycle.
  measure(node) {
    if (node.height !== undefined) return;
    node.isOnPath = true;
    let height = 0;
    for (const edge of this.edgesFrom(node)) {
      if (edge.to.isOnPath) continue;
      this.measure(edge.to);
      height = Math.max(height, edge.to.height + 1);
    }
    node.isOnPath = false;
    node.height = height;
  }

  makeNode(node, showEntry) {
    const waits = this.edgesFrom(node);
    const summary = waits.map((edge) => `waits for ${edge.to.name}`).join(", ");
    node.element = element("button", {
      className: "node", title: summary, disabled: node.entry < 0, onclick: () => showEntry(node.entry),
    }, element("b", {}, node.name), node.place && element("code", {}, node.place),
    node.state && element("span", { className: "dim" }, node.state));
    node.element.classList.toggle("accused", node.accused);
    node.element.classList.toggle("root", !waits.length);
    return node.element;
  }

  // Returns the path of an edge, and where its label goes. No arrow passes behind a box: one that does
  // not lead to the next layer runs between the layers to a lane of its own, beside all boxes.
  route({ from, to }, boxOf, lanes) {
    const [a, b] = [boxOf(from), boxOf(to)];
    if (from.height === to.height + 1) {
      const x1 = a.left + a.width / 2;
      const x2 = Math.max(b.left + 40, Math.min(x1, b.right - 40));
      const y = (a.bottom + b.top) / 2;
      const path = `M${x1} ${a.bottom}C${x1} ${y} ${x2} ${y} ${x2} ${b.top}`;
      return { path, x: x1 + 8, y: a.bottom + 20 };
    }
    const goesDown = from.height > to.height;
    const offset = 6 * ((goesDown ? lanes.down++ : lanes.up++) % 4);
    const side = goesDown ? lanes.left - 16 - 2 * offset : lanes.right + 16 + 2 * offset;
    const [x1, x2] = [a, b].map((box) => (goesDown ? box.left + 8 + offset : box.right - 8 - offset));
    const [y1, y2] = [a.bottom + 6 + offset / 2, b.top - 14 - offset / 2];
    const path = `M${x1} ${a.bottom}V${y1}H${side}V${y2}H${x2}V${b.top}`;
    return { path, x: x1 + (goesDown ? 6 : -6), y: a.bottom + 18, anchor: goesDown ? "start" : "end" };
  }

  drawArrows() {
    const group = byId("arrows").querySelector("g");
    const origin = byId("drawing").getBoundingClientRect();
    const add = (tag, attributes) => {
      const node = group.appendChild(document.createElementNS(group.namespaceURI, tag));
      for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
      return node;
    };
    group.replaceChildren();
    const boxOf = (node) => {
      const { left, top, width, height } = node.element.getBoundingClientRect();
      return new DOMRect(left - origin.left, top - origin.top, width, height);
    };
    const boxes = this.edges.flatMap((edge) => [boxOf(edge.from), boxOf(edge.to)]);
    const lanes = { up: 0, down: 0, left: Math.min(...boxes.map((box) => box.left)) };
    lanes.right = Math.max(...boxes.map((box) => box.right));
    const labelled = new Set();
    for (const edge of this.edges) {
      const { path, x, y, anchor = "start" } = this.route(edge, boxOf, lanes);
      add("path", { d: path, "marker-end": "url(#head)" });
      if (!labelled.has(edge.from)) add("text", { x, y, "text-anchor": anchor }).textContent = edge.label;
      labelled.add(edge.from);
    }
  }
}
