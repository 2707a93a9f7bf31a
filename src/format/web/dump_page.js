// Starts the page of a dump: its drawing, and the folding and the search of its stacks.
/* global pageData, byId, onKey, WaitDiagram */
"use strict";

(function () {
  const groups = Array.from(document.querySelectorAll(".group"), (node) => ({ node, wasOpen: node.open }));
  const input = byId("search");
  // A search opens only so many groups, as each takes time to lay out.
  const maxOpened = 50;

  // Browsers without the Highlight API still filter the groups.
  function highlight(nodes, text) {
    const ranges = [];
    for (const node of nodes) {
      const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
      while (walker.nextNode()) {
        const start = walker.currentNode.data.toLowerCase().indexOf(text);
        if (start < 0 || start + text.length > walker.currentNode.length) continue;
        const range = new Range();
        range.setStart(walker.currentNode, start);
        range.setEnd(walker.currentNode, start + text.length);
        ranges.push(range);
      }
    }
    CSS.highlights?.set("search", new window.Highlight(...ranges.slice(0, 5000)));
  }

  function search() {
    const text = input.value.toLowerCase();
    const matching = [];
    for (const group of groups) {
      group.text = group.text ?? group.node.textContent.toLowerCase();
      group.node.hidden = !group.text.includes(text);
      if (!group.node.hidden) matching.push(group.node);
      group.node.open = text ? !group.node.hidden && matching.length <= maxOpened : group.wasOpen;
    }
    byId("matched").textContent = text ? `${matching.length} of ${groups.length} groups match` : "";
    highlight(text ? matching.slice(0, maxOpened) : [], text);
  }

  function clearSearch() {
    input.value = "";
    search();
  }

  function showEntry(entry) {
    if (input.value) clearSearch();
    const chosen = groups.filter(({ node }) => Number(node.dataset.entry) === entry).slice(0, maxOpened);
    for (const { node } of chosen) node.open = true;
    chosen[0]?.node.scrollIntoView();
    chosen[0]?.node.querySelector("summary").focus({ preventScroll: true });
  }

  input.addEventListener("input", search);
  byId("unfold").addEventListener("click", () => groups.forEach(({ node }) => (node.open = true)));
  byId("fold").addEventListener("click", () => groups.forEach(({ node }) => (node.open = false)));
  onKey("/", () => input.focus());
  onKey("Escape", clearSearch);

  let hint = "An arrow points to what is waited for. Click a box for its stack.";
  if (pageData.isPartial) hint += " Only the first locations of the summary are drawn.";
  byId("graph-hint").textContent = pageData.edges.length ? hint : "No thread is known to wait for another.";
  new WaitDiagram(pageData, showEntry);
})();
