// The flame graphs of a profile's page: their controls, and the boxes for the user's settings.
/* global byId, FlameGraph, percent, seconds, frameName, FOUND_EXACTLY, FOUND_BY_GUESS */
/* exported flameGraphWithControls, FlameView */
"use strict";

// Scrolls the graph, and not the page, to the widest match, unless that is in view.
function scrollToMatch(graph) {
  const boxes = graph.drawn.filter((box) => graph.isMatch(box));
  const [box] = boxes.sort((a, b) => b.width - a.width);
  const pane = graph.area.parentElement;
  const y = box ? box.depth * graph.rowHeight : pane.scrollTop;
  if (y < pane.scrollTop || y + 3 * graph.rowHeight > pane.scrollTop + pane.clientHeight) {
    pane.scrollTop = y - pane.clientHeight / 2;
  }
}

// Makes a flame graph from the elements whose IDs begin with `prefix`.
function flameGraphWithControls(prefix, onChange = () => {}) {
  const part = (name) => byId(prefix + name);
  const graph = new FlameGraph(part("frames"), {
    describe(box) {
      part("details").textContent = `${box.name}: ${box.detail}`;
    },
    changed() {
      part("frames").setAttribute("height", graph.height);
      part("reset").disabled = graph.focus === graph.root;
      part("matched").textContent = graph.matchText();
      onChange();
    },
  });
  part("search").addEventListener("input", () => {
    graph.search(part("search").value);
    scrollToMatch(graph);
  });
  part("reset").addEventListener("click", () => graph.zoom(graph.root));
  part("frames").closest("section").addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || (graph.focus === graph.root && !graph.matches)) return;
    event.stopPropagation();
    part("search").value = "";
    part("search").dispatchEvent(new Event("input"));
    graph.zoom(graph.root);
  });
  return graph;
}

const FOLDED_FRAME = { function: { name: "[folded calls of libraries]", color: "#d2d2d2", file: -1 } };

class FlameBox {
  constructor(frame, depth, whole) {
    Object.assign(this, { frame, depth, whole, width: 0, certainty: 0, children: null });
  }

  child(frame, byLine) {
    const key = byLine ? frame : frame.function;
    this.children = this.children || new Map();
    if (!this.children.has(key)) {
      const box = new FlameBox(byLine ? frame : { function: frame.function }, this.depth + 1, this.whole);
      this.children.set(key, box);
    }
    return this.children.get(key);
  }

  get name() {
    if (!this.frame) return "all";
    this.label = this.label || frameName(this.frame);
    return this.certainty === FOUND_BY_GUESS ? `? ${this.label}` : this.label;
  }

  get detail() {
    const doubts = { [FOUND_BY_GUESS]: ", guessed", [FOUND_BY_GUESS | FOUND_EXACTLY]: ", guessed in part" };
    return `${percent(this.width, this.whole)}, ${seconds(this.width)}${doubts[this.certainty] || ""}`;
  }

  get fill() {
    return this.frame ? this.frame.function.color : "#d2d2d2";
  }
}

class FlameView {
  constructor(showSource) {
    // A search must see the folded calls too, so this comes before the graph's own listener.
    byId("search").addEventListener("input", () => this.draw());
    this.graph = flameGraphWithControls("", () => {
      byId("to-source").disabled = !(this.graph.focus.frame?.function.file >= 0);
    });
    byId("to-source").addEventListener("click", () => showSource(this.graph.focus.frame));
    for (const id of ["invert", "by-line", "fold"]) byId(id).addEventListener("change", () => this.draw());
  }

  update(profile, settings) {
    this.times = profile.nodeTimes(settings.view);
    this.draw();
  }

  addCallsOutwards(root, byLine) {
    const { tree, self } = this.times;
    // Each stack is a tower of its own here, so those that could never be seen are cut short.
    const minTime = root.whole / 5000;
    for (let leaf = 1; leaf < tree.count; leaf++) {
      let box = root;
      for (let node = leaf; self[leaf] && node; node = tree.callers[node]) {
        const frame = tree.frames[node];
        if (frame.function.countsForCaller && !frame.function.isNote) continue;
        box = box.child(frame, byLine);
        box.width += self[leaf];
        box.certainty |= tree.certainty[node];
        if (self[leaf] < minTime && box.depth >= 8) break;
      }
    }
  }

  // Flags the nodes inside each long run of a framework's calls that leads to own code. The first and
  // the last of a run are not flagged.
  findFoldedNodes() {
    const minRun = 6;
    const { tree, total } = this.times;
    const isOwn = (node) => !node || tree.frames[node].function.isOwn;
    const above = new Int32Array(tree.count);
    const below = new Float64Array(tree.count).fill(Infinity);
    for (let node = 1; node < tree.count; node++) {
      above[node] = isOwn(node) ? 0 : above[tree.callers[node]] + 1;
    }
    for (let node = tree.count - 1; node > 0; node--) {
      if (isOwn(node) && total[node]) below[node] = 0;
      below[tree.callers[node]] = Math.min(below[tree.callers[node]], below[node] + 1);
    }
    return above.map((distance, node) =>
      distance > 1 && below[node] > 1 && below[node] < Infinity && distance + below[node] > minRun);
  }

  addCallsInwards(root, byLine) {
    const { tree, total } = this.times;
    const boxes = [root];
    const folded = byId("fold").checked && !byId("search").value ? this.findFoldedNodes() : [];
    for (let node = 1; node < tree.count; node++) {
      if (!total[node]) continue;
      const caller = boxes[tree.callers[node]];
      boxes[node] = caller;
      if (folded[node] && folded[tree.callers[node]]) continue;
      const box = (boxes[node] = caller.child(folded[node] ? FOLDED_FRAME : tree.frames[node], byLine));
      box.width += total[node];
      box.certainty |= tree.certainty[node];
    }
  }

  draw() {
    const root = new FlameBox(null, 0, this.times.total[0]);
    root.start = 0;
    root.width = root.whole;
    if (byId("invert").checked) this.addCallsOutwards(root, byId("by-line").checked);
    else this.addCallsInwards(root, byId("by-line").checked);
    const boxes = [root];
    for (const box of boxes) {
      let start = box.start;
      for (const child of Array.from(box.children?.values() || []).sort((a, b) => b.width - a.width)) {
        child.start = start;
        start += child.width;
        boxes.push(child);
      }
    }
    this.graph.show(boxes);
    this.graph.listeners.describe(this.graph.focus);
  }
}
