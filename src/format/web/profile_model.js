// Reads the data of a profile's page, and adds its time up for the user's choice of settings.
//
// A "packed" field is a list of numbers, each in LEB128 and all in Base64.
//   functions     [name, file or module, flags, color, index in `sources` or -1] for each function
//   frames        packed: a function and a line for each frame
//   trees         for each value of --frames, packed: for each node from 1, the distance to its caller,
//                 and its frame times 4 plus its certainty. Node 0 is the root.
//   rows          packed: thread, kind, flags, the frame of its own line, and its node in each tree
//   cells         for each bucket, packed: the distance to the row before, wall time and, if the row
//                 has that, CPU time. Times are multiples of `unit` seconds.
//   threadGroups  each thread's group; null if the threads of the rows are the groups themselves
/* exported unpack, Profile, FOUND_EXACTLY, FOUND_BY_GUESS */
"use strict";

const FOUND_EXACTLY = 1;
const FOUND_BY_GUESS = 2;

function unpack(text) {
  const bytes = atob(text);
  const numbers = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, scale = 1; at < bytes.length; at++) {
    const byte = bytes.charCodeAt(at);
    numbers[count] += (byte & 127) * scale;
    scale = byte & 128 ? scale * 128 : 1;
    if (!(byte & 128)) count++;
  }
  return numbers.subarray(0, count);
}

class Profile {
  constructor(data) {
    this.data = data;
    this.functions = data.functions.map(([name, where, flags, color, file], index) => ({
      index, name, where, color, file,
      isPython: Boolean(flags & 1),
      isNote: Boolean(flags & 2),
      isOwn: Boolean(flags & 4),
      countsForCaller: Boolean(flags & 8),
    }));
    this.frames = [];
    for (let numbers = unpack(data.frames), at = 0; at < numbers.length; at += 2) {
      this.frames.push({ index: at / 2, function: this.functions[numbers[at]], line: numbers[at + 1] });
    }
    this.rows = [];
    for (let numbers = unpack(data.rows), at = 0; at < numbers.length; at += 8) {
      const thread = numbers[at];
      this.rows.push({
        thread,
        group: data.threadGroups ? data.threadGroups[thread] : thread,
        kind: numbers[at + 1],
        isIdle: Boolean(numbers[at + 2] & 1),
        holdsGil: Boolean(numbers[at + 2] & 2),
        hasCpu: Boolean(numbers[at + 2] & 4),
        line: this.frames[numbers[at + 3]],
        nodes: numbers.subarray(at + 4, at + 8),
      });
    }
    this.buckets = data.cells.map(unpack);
    this.trees = [];
  }

  // Returns the call tree for a value of --frames, as arrays that are indexed by node.
  tree(view) {
    if (!this.trees[view]) {
      const numbers = unpack(this.data.trees[view]);
      const count = numbers.length / 2 + 1;
      const tree = { count, callers: new Int32Array(count), frames: [null], certainty: [0] };
      for (let node = 1; node < count; node++) {
        tree.callers[node] = node - numbers[2 * node - 2];
        tree.frames.push(this.frames[Math.floor(numbers[2 * node - 1] / 4)]);
        tree.certainty.push(numbers[2 * node - 1] % 4);
      }
      this.trees[view] = tree;
    }
    return this.trees[view];
  }

  // Sets `times`, each row's seconds under these settings, and `idleTime`, what they set aside.
  select({ mode, idle, group, thread, span }) {
    const times = new Float64Array(this.rows.length);
    const hasCpu = Uint8Array.from(this.rows, (row) => row.hasCpu);
    for (const cells of span ? this.buckets.slice(span.first, span.end) : this.buckets) {
      for (let at = 0, row = 0; at < cells.length; at += 2 + hasCpu[row]) {
        row += cells[at];
        if (mode !== "cpu") times[row] += cells[at + 1];
        else if (hasCpu[row]) times[row] += cells[at + 2];
      }
    }
    this.idleTime = 0;
    this.rows.forEach((row, index) => {
      const isChosen = (group < 0 || row.group === group) && (!thread || row.thread === thread.thread);
      times[index] *= isChosen && (mode !== "gil" || row.holdsGil) ? this.data.unit : 0;
      if (row.isIdle && !idle) {
        this.idleTime += this.data.kinds[row.kind].isTask ? 0 : times[index];
        times[index] = 0;
      }
    });
    this.times = times;
  }

  // Returns each node's seconds without and with its callees.
  nodeTimes(view) {
    const tree = this.tree(view);
    const self = new Float64Array(tree.count);
    this.rows.forEach((row, index) => (self[row.nodes[view]] += this.times[index]));
    const total = self.slice();
    for (let node = tree.count - 1; node > 0; node--) total[tree.callers[node]] += total[node];
    return { tree, self, total };
  }

  // Adds the time up by what `keyOf` gives for a frame, and skips the frames for which that is null.
  // Returns the whole time, and a map from each key to its `own` and `total` time and its certainty.
  totals(view, keyOf) {
    const { tree, self, total } = this.nodeTimes(view);
    const sums = new Map();
    const sumOfFrame = this.frames.map((frame) => {
      const key = keyOf(frame);
      if (key !== null && !sums.has(key)) sums.set(key, { frame, own: 0, total: 0, certainty: 0, leaf: 0 });
      return sums.get(key);
    });
    for (let leaf = 1; leaf < tree.count; leaf++) {
      let own = self[leaf];
      for (let node = leaf; self[leaf] && node; node = tree.callers[node]) {
        const sum = sumOfFrame[tree.frames[node].index];
        if (!sum || sum.leaf === leaf) continue;
        sum.leaf = leaf;
        sum.total += self[leaf];
        sum.own += own;
        sum.certainty |= tree.certainty[node];
        own = 0;
      }
    }
    return { whole: total[0], sums };
  }

  // Returns the lines of source that lead to this one, and what it calls, each as [frame, time].
  neighbours(view, file, line) {
    const { tree, total } = this.nodeTimes(view);
    const isLine = (frame) => frame && frame.function.file === file && frame.line === line;
    const callers = new Map();
    const callees = new Map();
    const add = (times, key, frame, time) => times.set(key, [frame, (times.get(key)?.[1] || 0) + time]);
    for (let node = 1; node < tree.count; node++) {
      const frame = tree.frames[node];
      let caller = tree.callers[node];
      if (total[node] && isLine(tree.frames[caller])) {
        add(callees, frame.function, { function: frame.function }, total[node]);
      }
      if (!total[node] || !isLine(frame)) continue;
      while (caller && tree.frames[caller].function.file < 0) caller = tree.callers[caller];
      if (caller) add(callers, tree.frames[caller], tree.frames[caller], total[node]);
    }
    const sorted = (times) => Array.from(times.values()).sort((a, b) => b[1] - a[1]);
    return { callers: sorted(callers), callees: sorted(callees) };
  }

  // Returns the lines of own code with their time by kind, the costliest first, and the sum of them.
  lineCosts(ofTasks) {
    const newCost = (frame) => ({ frame, total: 0, times: this.data.kinds.map(() => 0) });
    const sum = newCost(null);
    const costs = new Map();
    this.rows.forEach((row, index) => {
      if (!this.times[index] || this.data.kinds[row.kind].isTask !== ofTasks) return;
      if (!costs.has(row.line)) costs.set(row.line, newCost(row.line));
      for (const cost of [sum, costs.get(row.line)]) {
        cost.total += this.times[index];
        cost.times[row.kind] += this.times[index];
      }
    });
    return { sum, lines: Array.from(costs.values()).sort((a, b) => b.total - a.total) };
  }
}
