// Starts the page of a profile, and passes the user's settings on to its views.
/* global pageData, byId, element, onKey, Profile, Timeline, SummaryView, FlameView, FunctionTable */
/* global SourceView, showComparison, showPeers */
"use strict";

(function () {
  const profile = new Profile(pageData);
  const { mode, view, idle } = pageData;
  const settings = { mode, view, idle, group: -1, thread: null, span: null };
  const source = new SourceView();
  const showSource = (frame) => source.reveal(frame);
  const views = [
    new SummaryView(showSource), new FlameView(showSource), new FunctionTable(showSource), source,
  ];
  const timeline = pageData.lanes.length ? new Timeline(change) : null;

  function showSettings() {
    const { span, thread } = settings;
    byId("mode").value = settings.mode;
    byId("view").selectedIndex = settings.view;
    byId("group").value = settings.group;
    byId("idle").checked = settings.idle;
    byId("span-chip").hidden = !span;
    if (span) {
      byId("span-chip").textContent = `${Timeline.timeOf(span.first)} to ${Timeline.timeOf(span.end)} s ×`;
    }
    byId("thread-chip").hidden = !thread;
    if (thread) byId("thread-chip").textContent = `${thread.label} ×`;
  }

  // The views above the timeline change their height, which must not move it under the pointer.
  function change(changes) {
    const before = byId("timeline").getBoundingClientRect().top;
    Object.assign(settings, changes);
    showSettings();
    profile.select(settings);
    timeline?.update(settings);
    for (const each of views) each.update(profile, settings);
    if (byId("timeline").contains(document.activeElement)) {
      window.scrollBy(0, byId("timeline").getBoundingClientRect().top - before);
    }
  }

  const onChange = (id, changesOf) => byId(id).addEventListener("change", () => change(changesOf(byId(id))));
  onChange("mode", (control) => ({ mode: control.value }));
  onChange("view", (control) => ({ view: control.selectedIndex }));
  onChange("group", (control) => ({ group: Number(control.value), thread: null }));
  onChange("idle", (control) => ({ idle: control.checked }));
  byId("span-chip").addEventListener("click", () => change({ span: null }));
  byId("thread-chip").addEventListener("click", () => change({ thread: null }));
  onKey("/", () => byId("search").focus());
  onKey("Escape", () => change({ span: null, thread: null }));

  byId("group").append(...pageData.groups.map((label, value) => element("option", { value }, label)));
  byId("group-label").hidden = pageData.groups.length < 2;
  byId("timeline").hidden = !timeline;
  byId("text").open = false;
  if (pageData.comparison) showComparison(pageData.comparison);
  if (pageData.peers) showPeers(pageData.peers, (group) => change({ group, thread: null }));
  change({});
  for (const section of document.querySelectorAll("main section:not([hidden])")) {
    byId("links").append(element("a", { href: `#${section.id}` }, section.querySelector("h2").textContent));
  }
})();
