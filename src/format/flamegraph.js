// Adds zooming and searching to the flame graph, which is complete without this script.
// Names come from the target, so they are only ever set as text and never as markup.
(function () {
  "use strict";
  // The width in pixels of one character of the 12px monospace font.
  const CHARACTER_WIDTH = 7.3;
  const area = document.getElementById("frames");
  const details = document.getElementById("details");
  const matched = document.getElementById("matched");
  const reset = document.getElementById("reset");
  const search = document.getElementById("search");
  const frames = Array.from(area.children, (box) => ({
    box,
    start: Number(box.dataset.start),
    width: Number(box.dataset.width),
    depth: Number(box.dataset.depth),
    title: box.querySelector("title").textContent,
    name: box.querySelector("text").textContent,
  }));
  const root = frames[0];
  const byBox = new Map(frames.map((frame) => [frame.box, frame]));
  let focus = root;

  // Lays the boxes out so that the focused frame fills the width, and shortens labels to fit.
  function draw() {
    const room = area.width.baseVal.value / CHARACTER_WIDTH;
    const end = focus.start + focus.width;
    for (const frame of frames) {
      const left = Math.max(frame.start, focus.start);
      const share = (Math.min(frame.start + frame.width, end) - left) / focus.width;
      frame.box.style.display = share > 0 ? "" : "none";
      if (share <= 0) continue;
      frame.box.setAttribute("x", (100 * (left - focus.start)) / focus.width + "%");
      frame.box.setAttribute("width", 100 * share + "%");
      frame.box.classList.toggle("outer", frame.depth < focus.depth);
      const letters = Array.from(frame.name);
      const fits = Math.floor(share * room - 0.8);
      frame.box.querySelector("text").textContent =
        letters.length <= fits ? frame.name : fits < 3 ? "" : letters.slice(0, fits - 1).join("") + "…";
    }
    reset.style.display = focus === root ? "none" : "inline";
  }

  function zoom(frame) {
    focus = frame;
    draw();
  }

  // A name matches the search as plain text or as a regular expression. Plain text is needed
  // because names are full of brackets, which are special in a regular expression.
  function matcher(text) {
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch (notAPattern) {}
    return (name) => name.toLowerCase().includes(text.toLowerCase()) || (pattern !== null && pattern.test(name));
  }

  function highlight() {
    const matches = matcher(search.value);
    const hits = [];
    for (const frame of frames) {
      const hit = search.value !== "" && frame !== root && matches(frame.name);
      frame.box.classList.toggle("hit", hit);
      if (hit) hits.push(frame);
    }
    // Add up the union of the matching boxes, so that a match inside another counts only once.
    let covered = 0;
    let reached = 0;
    for (const frame of hits.sort((a, b) => a.start - b.start)) {
      covered += Math.max(0, frame.start + frame.width - Math.max(frame.start, reached));
      reached = Math.max(reached, frame.start + frame.width);
    }
    matched.textContent = search.value ? `${((100 * covered) / (root.width || 1)).toFixed(1)}% match` : "";
  }

  const frameAt = (event) => byBox.get(event.target.closest("svg"));
  area.addEventListener("click", (event) => zoom(frameAt(event) || focus));
  area.addEventListener("mouseover", (event) => {
    details.textContent = (frameAt(event) || root).title;
  });
  reset.addEventListener("click", () => zoom(root));
  search.addEventListener("input", highlight);
  window.addEventListener("resize", draw);
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      highlight();
      zoom(root);
    } else if (event.target !== search && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      search.focus();
    }
  });
  draw();
})();
