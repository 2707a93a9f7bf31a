// Draws a flame graph into an SVG element, and handles its zoom, search and keys. The SVG format and
// the HTML page share this. Names come from the target, so they are only ever set as text.
/* exported FlameGraph */
"use strict";

class FlameGraph {
  // `listeners` has `describe(box)`, called for the box under the pointer or the cursor, and
  // `changed()`, called after a zoom or a search.
  constructor(area, listeners) {
    this.area = area;
    this.listeners = listeners;
    this.rowHeight = 18;
    this.matches = null;
    this.boxOf = new WeakMap();
    area.setAttribute("tabindex", "0");
    area.addEventListener("click", (event) => this.zoom(this.boxAt(event) || this.focus));
    area.addEventListener("mouseover", (event) => listeners.describe(this.boxAt(event) || this.focus));
    area.addEventListener("keydown", (event) => this.handleKey(event));
    window.addEventListener("resize", () => this.draw());
  }

  // Shows boxes that have `name`, `detail`, `fill`, `depth`, `start` and `width`. The root comes
  // first, and each caller before its callees. The zoom stays on the same call, if that is still there.
  show(boxes) {
    const path = [];
    for (let box = this.focus; box && box.caller; box = box.caller) path.unshift(box.name);
    FlameGraph.link(boxes);
    this.boxes = boxes;
    this.root = this.focus = boxes[0];
    for (const name of path) {
      this.focus = this.focus.callees.find((callee) => callee.name === name) || this.focus;
    }
    this.cursor = this.focus;
    this.draw();
  }

  // Gives each box its `caller` and `callees`, by where they lie.
  static link(boxes) {
    const rows = [];
    for (const box of boxes) {
      box.callees = [];
      (rows[box.depth] = rows[box.depth] || []).push(box);
    }
    rows.forEach((row, depth) => {
      row.sort((a, b) => a.start - b.start);
      const above = rows[depth - 1];
      let at = 0;
      for (const box of above ? row : []) {
        while (at + 1 < above.length && above[at + 1].start <= box.start + box.width / 2) at++;
        box.caller = above[at];
        box.caller.callees.push(box);
      }
    });
  }

  boxAt(event) {
    return this.boxOf.get(event.target.closest("svg"));
  }

  // A name that does not fit loses its file, then its namespaces, and then its end.
  static shorten(name, pixels) {
    const characterWidth = 7.3;
    const fits = Math.floor(pixels / characterWidth - 0.8);
    if (fits < 3) return "";
    let text = name.length <= fits ? name : name.replace(/ \([^()]*\)$/, "");
    while (text.length > fits && /\w::./.test(text)) text = text.replace(/[^ :]*::/, "");
    const letters = Array.from(text);
    return letters.length <= fits ? text : letters.slice(0, fits - 1).join("") + "…";
  }

  makeBox(box, left, share, pixels) {
    const make = (tag, attributes, text) => {
      const node = document.createElementNS(this.area.namespaceURI, tag);
      for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
      if (text) node.textContent = text;
      return node;
    };
    const y = box.depth * this.rowHeight;
    box.node = make("svg", { x: `${100 * left}%`, y, width: `${100 * share}%`, height: this.rowHeight });
    box.node.classList.toggle("outer", box.depth < this.focus.depth);
    box.node.classList.toggle("hit", this.isMatch(box));
    box.node.classList.toggle("cursor", box === this.cursor);
    box.node.append(
      make("title", {}, `${box.name}: ${box.detail}`),
      make("rect", { width: "100%", height: "100%", fill: box.fill }),
      make("text", { x: 3, y: 13 }, FlameGraph.shorten(box.name, share * pixels)),
    );
    this.boxOf.set(box.node, box);
    return box.node;
  }

  // Draws the focused box at full width, with its callers and those callees that are wide enough.
  draw() {
    const minPixels = 1;
    const pixels = this.area.width.baseVal.value || 1000;
    const content = document.createDocumentFragment();
    this.drawn = [];
    for (let box = this.focus; box; box = box.caller) this.drawn.unshift(box);
    for (const box of this.drawn) content.append(this.makeBox(box, 0, 1, pixels));
    for (let at = this.drawn.length - 1; at < this.drawn.length; at++) {
      for (const box of this.drawn[at].callees) {
        const share = box.width / this.focus.width;
        if (share * pixels < minPixels) continue;
        this.drawn.push(box);
        content.append(this.makeBox(box, (box.start - this.focus.start) / this.focus.width, share, pixels));
      }
    }
    this.area.replaceChildren(content);
    this.height = (this.drawn[this.drawn.length - 1].depth + 1) * this.rowHeight;
    this.listeners.changed();
  }

  zoom(box) {
    this.focus = this.cursor = box;
    this.draw();
    this.listeners.describe(box);
  }

  // A name matches as plain text or as a regular expression. Plain text is needed because names are
  // full of brackets, which are special in a regular expression.
  search(text) {
    const lowerCase = text.toLowerCase();
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      // It is only plain text.
    }
    this.matches = text && ((name) => name.toLowerCase().includes(lowerCase) || pattern?.test(name));
    this.draw();
  }

  isMatch(box) {
    return Boolean(this.matches && box !== this.root && this.matches(box.name));
  }

  // Says how much of the whole matches the search. A match inside another counts once.
  matchText() {
    if (!this.matches) return "";
    let covered = 0;
    for (const pending = [this.root]; pending.length; ) {
      const box = pending.pop();
      if (this.isMatch(box)) covered += box.width;
      else for (const callee of box.callees) pending.push(callee);
    }
    return `${((100 * covered) / (this.root.width || 1)).toFixed(1)}% match`;
  }

  neighbour(key) {
    const cursor = this.cursor;
    if (key === "ArrowUp") return cursor.caller;
    if (key === "ArrowDown") {
      return this.drawn.filter((box) => box.caller === cursor).sort((a, b) => b.width - a.width)[0];
    }
    const row = this.drawn.filter((box) => box.depth === cursor.depth);
    return row[row.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)];
  }

  handleKey(event) {
    if (event.key === "Enter") {
      this.zoom(this.cursor);
    } else if (event.key.startsWith("Arrow")) {
      event.preventDefault();
      this.cursor.node.classList.remove("cursor");
      this.cursor = this.neighbour(event.key) || this.cursor;
      this.cursor.node.classList.add("cursor");
      this.cursor.node.scrollIntoView({ block: "nearest" });
      this.listeners.describe(this.cursor);
    }
  }
}
