// The timeline of a profile's page: a lane for each thread, on which the user selects a span.
// A span is `{ first, end }`, in buckets.
/* global pageData, byId, element, unpack */
/* exported Timeline */
"use strict";

class Timeline {
  // `change` is called with the settings that the user has changed here.
  constructor(change) {
    this.change = change;
    this.plot = byId("plot");
    this.laneHeight = 18;
    this.kinds = [...pageData.kinds, { meaning: "idle" }];
    for (const lane of pageData.lanes) lane.buckets = this.readStates(lane.states);
    this.plot.addEventListener("pointerdown", (event) => this.beginDrag(event));
    this.plot.addEventListener("pointermove", (event) => this.movePointer(event));
    this.plot.addEventListener("pointerup", () => this.endDrag(true));
    this.plot.addEventListener("pointercancel", () => this.endDrag(false));
    this.plot.addEventListener("keydown", (event) => this.handleKey(event));
    for (const id of ["from", "to"]) byId(id).addEventListener("change", () => this.readInputs());
    for (const type of ["resize", "themechange"]) window.addEventListener(type, () => this.paint());
  }

  // Each bucket is its number of kinds, and then for each its share in twentieths and the kind.
  readStates(packed) {
    const numbers = unpack(packed);
    const buckets = [];
    for (let at = 0; at < numbers.length; at += 1 + numbers[at]) {
      buckets.push(Array.from(numbers.subarray(at + 1, at + 1 + numbers[at]), (part) => ({
        kind: this.kinds[part % this.kinds.length],
        share: Math.floor(part / this.kinds.length) / 20,
      })));
    }
    return buckets;
  }

  // How far along the timeline a bucket starts, from 0 to 1.
  static position(bucket) {
    return Math.min((bucket * pageData.bucketWidth) / pageData.length, 1);
  }

  static timeOf(bucket) {
    return Number((pageData.offset + Timeline.position(bucket) * pageData.length).toFixed(3));
  }

  bucketAt(event) {
    const { left, width } = this.plot.getBoundingClientRect();
    const bucket = Math.floor((((event.clientX - left) / width) * pageData.length) / pageData.bucketWidth);
    return Math.max(0, Math.min(bucket, pageData.bucketCount - 1));
  }

  beginDrag(event) {
    if (event.button) return;
    this.plot.setPointerCapture(event.pointerId);
    this.drag = { x: event.clientX, bucket: this.bucketAt(event), span: null };
  }

  movePointer(event) {
    const bucket = this.bucketAt(event);
    const row = Math.floor((event.clientY - this.plot.getBoundingClientRect().top) / this.laneHeight);
    const lane = this.lanes[row];
    const states = lane?.buckets[bucket].map(
      (part) => `${Math.round(100 * part.share)}% ${part.kind.meaning}`);
    byId("lane-details").textContent =
      lane ? `${Timeline.timeOf(bucket)} s, ${lane.label}: ${states.join(", ") || "not sampled"}` : "";
    if (!this.drag || (!this.drag.span && Math.abs(event.clientX - this.drag.x) < 3)) return;
    const ends = [bucket, this.drag.bucket];
    this.drag.span = { first: Math.min(...ends), end: Math.max(...ends) + 1 };
    this.shade(this.drag.span);
  }

  // A click without a drag selects everything again.
  endDrag(isDone) {
    const drag = this.drag;
    this.drag = null;
    if (drag && isDone) this.change({ span: drag.span });
    else this.shade(this.span);
  }

  select(first, end) {
    const span = { first: Math.max(0, Math.min(first, pageData.bucketCount - 1)) };
    span.end = Math.min(Math.max(end, span.first + 1), pageData.bucketCount);
    this.change({ span: span.first || span.end < pageData.bucketCount ? span : null });
  }

  readInputs() {
    const bucket = (id) => Math.round((Number(byId(id).value) - pageData.offset) / pageData.bucketWidth);
    const isToEnd = !byId("to").value || Number(byId("to").value) >= Timeline.timeOf(pageData.bucketCount);
    this.select(bucket("from"), isToEnd ? pageData.bucketCount : bucket("to"));
  }

  handleKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const step = Math.ceil(pageData.bucketCount / 20);
    if (!this.span) {
      this.select(0, 2 * step);
    } else if (event.shiftKey) {
      this.select(this.span.first, this.span.end + direction * step);
    } else {
      const { first, end } = this.span;
      const move = Math.max(-first, Math.min(direction * step, pageData.bucketCount - end));
      this.select(first + move, end + move);
    }
  }

  shade(span) {
    const [before, after] = this.plot.querySelectorAll(".shade");
    Object.assign(before.style, { left: 0, width: `${span ? 100 * Timeline.position(span.first) : 0}%` });
    Object.assign(after.style, { right: 0, width: `${span ? 100 - 100 * Timeline.position(span.end) : 0}%` });
    byId("from").value = Timeline.timeOf(span ? span.first : 0);
    byId("to").value = Timeline.timeOf(span ? span.end : pageData.bucketCount);
  }

  paintAxis(pixels) {
    const steps = [
      0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 21600,
    ];
    const step = steps.find((each) => (each / pageData.length) * pixels >= 70) || 86400 * 7;
    const marks = [];
    const end = pageData.offset + pageData.length;
    for (let count = Math.ceil(pageData.offset / step); count * step < end; count++) {
      const time = count * step;
      const left = `${(100 * (time - pageData.offset)) / pageData.length}%`;
      const label = step >= 60 ? `${time / 60} min` : `${+time.toFixed(2)} s`;
      marks.push(element("span", { style: { left } }, label));
    }
    byId("axis").style.width = `${pixels}px`;
    byId("axis").replaceChildren(...marks);
  }

  paint() {
    const canvas = this.plot.querySelector("canvas");
    const height = Math.max(this.lanes.length, 1) * this.laneHeight;
    canvas.style.height = `${height}px`;
    canvas.width = this.plot.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.paintAxis(this.plot.clientWidth);
    const context = canvas.getContext("2d");
    const idleColor = getComputedStyle(canvas).getPropertyValue("--idle");
    const room = (this.laneHeight - 2) * devicePixelRatio;
    const x = (bucket) => Math.round(Timeline.position(bucket) * canvas.width);
    this.lanes.forEach((lane, row) => lane.buckets.forEach((parts, bucket) => {
      let bottom = ((row + 1) * this.laneHeight - 1) * devicePixelRatio;
      for (const { kind, share } of parts) {
        context.fillStyle = kind.color || idleColor;
        bottom -= share * room;
        context.fillRect(x(bucket), bottom, x(bucket + 1) - x(bucket), share * room);
      }
    }));
  }

  update(settings) {
    this.span = settings.span;
    this.shade(settings.span);
    const inGroup = pageData.lanes.filter((lane) => settings.group < 0 || lane.group === settings.group);
    const lanes = inGroup.filter((lane) => settings.idle || !lane.idle);
    if (this.lanes?.length !== lanes.length || lanes.some((lane, row) => lane !== this.lanes[row])) {
      this.lanes = lanes;
      byId("lane-names").replaceChildren(...lanes.map((lane) => element("button", {
        className: "link", title: lane.label, disabled: !pageData.threadGroups,
        onclick: () => this.change({ thread: this.thread === lane ? null : lane }),
      }, lane.label)));
      this.paint();
    }
    this.thread = settings.thread;
    const names = byId("lane-names").children;
    lanes.forEach((lane, row) => names[row].setAttribute("aria-pressed", lane === this.thread));
    const hidden = inGroup.length - lanes.length;
    const omitted = pageData.threadCount - pageData.lanes.length;
    byId("lane-hint").textContent = [
      pageData.threadGroups ? "Drag to select a span, or click a thread's name." : "Drag to select a span.",
      hidden ? `${hidden} idle thread${hidden === 1 ? " is" : "s are"} set aside.` : "",
      omitted ? `The ${omitted} least busy threads have no lane.` : "",
    ].join(" ");
  }
}
