// The data that csamp-report writes into the page. Times are in nanoseconds. With a memory metric,
// the weights of samples, and all their sums, are bytes or faults instead.

import { formatBytes, formatCount, formatPlural, formatTime } from "./format.js";

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {"time" | "allocated" | "live" | "peak" | "faults"} metric
 * @property {Heap} [heap]
 * @property {Partial<Report>[]} [otherMetrics] For each other heap metric, the members that differ.
 * @property {boolean} hasClock
 * @property {boolean} hasStacks
 * @property {boolean} wall Waits are counted when the page opens.
 * @property {boolean} hasAllWaits Every recording was made with --wall.
 * @property {number} duration
 * @property {number} period
 * @property {number} samples
 * @property {{samples: number, lost: number, truncated: number}} health
 * @property {string[]} notes
 * @property {{parent: number[], label: number[]}} tree In depth-first order; node 0 is the root.
 * @property {NodeTimes} times In a comparison, of the new runs.
 * @property {NodeTimes} [cpuTimes] Present if `times` includes waits.
 * @property {number} functionCount Greater than every function ID.
 * @property {FunctionRow[]} functions
 * @property {number[]} [edges] Quadruples: caller, callee, time, CPU time.
 * @property {Thread[]} [threads] Sorted by descending CPU time.
 * @property {boolean} [thinned] The lanes contain a random subset of the samples.
 * @property {{parent: number[], name: string[]}} [zonePaths] The zones that samples refer to.
 * @property {Link[]} [links] The critical paths of slow frames and long waits.
 * @property {Frames} [frames]
 * @property {import("./stalls.js").Stall[]} [stalls] Longest first.
 * @property {string} started The local date and time at which the recording began.
 * @property {Zones} [zones]
 * @property {import("./code.js").FunctionCode[]} [code] By descending self time.
 * @property {{oldRuns: number, newRuns: number, whole: Change, oldTimes: NodeTimes}} [comparison]
 */

/**
 * @typedef {object} Heap Its totals are bytes.
 * @property {number} allocated
 * @property {number} live
 * @property {number} peak
 * @property {number} peakTime
 * @property {number[]} history Pairs in time order: time, live bytes from then on.
 */

/** @typedef {{self: ArrayLike<number>, total: ArrayLike<number>}} NodeTimes */
/** @typedef {{old: number, new: number, noise: number, verdict: string}} Change */

/**
 * @typedef {object} FunctionRow
 * @property {number} id
 * @property {string} name
 * @property {string} [short]
 * @property {string} module
 * @property {number} [self]
 * @property {number} [total]
 * @property {number} [waiting] The off-CPU part of `self`.
 * @property {number} [totalWaiting] The off-CPU part of `total`.
 * @property {{self: Change, total: Change}} [change]
 */

/**
 * @typedef {object} Thread
 * @property {number} id
 * @property {string} name
 * @property {number} tid
 * @property {number} pid
 * @property {number} recording
 * @property {string} processName
 * @property {string} label Not in the file: a name that no other thread has.
 * @property {StateTimes} times
 * @property {Lane[]} lanes
 */

/** @typedef {Record<Lane["state"], number>} StateTimes */
/** @typedef {{key: string, pid: number, name: string, label: string, threads: Thread[]}} Process */

/**
 * @typedef {object} Link `waiter` waited for `thread`, which released it at `to`.
 * @property {number} waiter
 * @property {number} thread
 * @property {number} from
 * @property {number} to
 * @property {boolean} exact False if the link is inferred.
 * @property {string} summary
 * @property {number[]} stack Of `thread` during the wait, innermost first.
 */

/**
 * @typedef {object} Lane
 * @property {"running" | "blocked" | "runqueue"} state
 * @property {number[]} events Triples in time order: time, weight, node. In the file, times are
 *     in microseconds, and times and weights are delta-encoded.
 * @property {number[]} [zones] For each event, an index into `Report.zonePaths`.
 */

/**
 * @typedef {object} Frames
 * @property {number} count
 * @property {number} median
 * @property {number} p99
 * @property {number} worst
 * @property {number} budget
 * @property {number[]} all Quadruples: number, start, length, thread.
 * @property {SlowFrame[]} slow
 * @property {FrameGroup[]} groups By descending lost time.
 */

/**
 * @typedef {object} FrameGroup Slow frames that have the same cause.
 * @property {number[]} members Indexes into `Frames.slow`, as is `worst`.
 * @property {number} worst
 * @property {number} lost The members' time beyond that of a typical frame.
 * @property {number} functionId The responsible function, or 0.
 * @property {string} summary
 */

/**
 * @typedef {object} SlowFrame
 * @property {number} number
 * @property {number} start
 * @property {number} ns
 * @property {number} typical
 * @property {number} thread
 * @property {string} cause
 * @property {string} summary
 * @property {Record<string, number>} spent By cause; they add up to `ns`.
 * @property {{kernel: number, typicalKernel: number, pageFaults: number, typicalPageFaults: number}} [usage]
 * @property {{id: number, label?: string, ns: number, typical: number}[]} grown A subtree or a
 *     module has a label.
 * @property {number[]} stack Innermost first, as is `holderStack`.
 * @property {number} holder A thread ID, or 0.
 * @property {number[]} holderStack
 * @property {Link[]} waitedFor The nearest thread is first.
 */

/**
 * @typedef {object} Zones
 * @property {boolean} sampled
 * @property {Zone[]} nodes In depth-first order, under their threads.
 * @property {FunctionRow[]} names
 */

/**
 * @typedef {object} Zone
 * @property {number} depth 0 for a thread.
 * @property {number} label An index into `names`.
 * @property {string} name Not in the file: `name` and `short` are looked up from `label`.
 * @property {string} short
 * @property {number} index Not in the file: the index in `nodes`.
 * @property {number} calls
 * @property {number} total
 * @property {number} self
 * @property {number} sum The sum over all calls, including nested recursive calls.
 * @property {number} longest
 * @property {number[]} seconds Groups of five: start, end, calls, total time, longest call.
 */

/** @type {Lane["state"][]} */
export const THREAD_STATES = ["running", "runqueue", "blocked"];
export const STATE_LABELS = { running: "running", runqueue: "waits for a CPU", blocked: "blocked" };

export const HEAP_LABELS = {
  allocated: "allocated",
  live: "live at the end",
  peak: "live at the peak",
};

/** @param {number[]} parent A parent's index is lower than its children's.
 * @returns {import("./spans.js").PathTree} */
function createPathTree(parent) {
  const depth = new Uint32Array(parent.length);
  for (let node = 1; node < parent.length; node++) depth[node] = depth[parent[node]] + 1;
  return { parent, depth };
}

/** Sets each row's label to its name and ID. IDs repeat across recordings and after reuse, so a
 * repeated label is numbered.
 * @template {{name: string, label: string}} Row
 * @param {Row[]} rows @param {(row: Row) => number} getId */
function assignLabels(rows, getId) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const row of rows) {
    const label = `${row.name} (${getId(row)})`;
    const count = (counts.get(label) ?? 0) + 1;
    counts.set(label, count);
    row.label = count > 1 ? `${label} #${count}` : label;
  }
}

/** @param {Thread[]} threads */
function groupByProcess(threads) {
  /** @type {Map<string, Process>} */
  const processes = new Map();
  for (const thread of threads) {
    const { pid, recording, processName } = thread;
    const key = `${recording}.${pid}`;
    const process = processes.get(key) ?? { key, pid, name: processName, label: "", threads: [] };
    processes.set(key, process);
    process.threads.push(thread);
  }
  return [...processes.values()];
}

/** A report, and the indexes that the views need. */
export class Profile {
  /** @param {Report} data @param {string | null} metric Ignored unless `data` has it. */
  constructor(data, metric) {
    const report = { ...data, ...data.otherMetrics?.find((other) => other.metric === metric) };
    this.report = report;
    this.defaultMetric = data.metric;
    this.threads = report.threads ?? [];
    this.threadsById = new Map(this.threads.map((thread) => [thread.id, thread]));
    this.processes = groupByProcess(this.threads);
    assignLabels(this.threads, ({ tid }) => tid);
    assignLabels(this.processes, ({ pid }) => pid);
    this.hasWaits = !!report.cpuTimes;
    this.isTime = report.metric === "time";
    /** The noun in phrases such as "self time". */
    this.noun = this.isTime || report.metric === "faults" ? report.metric : "bytes";
    this.links = report.links ?? [];
    this.callTree = createPathTree(report.tree.parent);
    this.zoneTree = createPathTree(report.zonePaths?.parent ?? [0]);
    this.slowFrames = new Map(report.frames?.slow.map((frame) => [frame.number, frame]));
    /** Triples in time order: start, length, number.
     * @type {Map<number, number[]>} */
    this.framesByThread = new Map();
    const allFrames = report.frames?.all ?? [];
    for (let index = 0; index < allFrames.length; index += 4) {
      const [number, start, ns, threadId] = allFrames.slice(index, index + 4);
      const frames = this.framesByThread.get(threadId) ?? [];
      this.framesByThread.set(threadId, frames);
      frames.push(start, ns, number);
    }
    /** @type {FunctionRow[]} */
    this.functions = new Array(report.functionCount);
    this.functions[0] = { id: 0, name: "[rare calls]", module: "" };
    for (const row of report.functions) this.functions[row.id] = row;
    const { nodes: zones = [], names = [] } = report.zones ?? {};
    for (const [index, zone] of zones.entries()) {
      zone.index = index;
      zone.name = names[zone.label].name;
      zone.short = names[zone.label].short ?? zone.name;
    }

    const { parent } = report.tree;
    /** The descendants of a node are the indexes from node + 1 to end[node] - 1. */
    this.end = Uint32Array.from(parent, (_, node) => node + 1);
    for (let node = parent.length - 1; node > 0; node--) {
      this.end[parent[node]] = Math.max(this.end[parent[node]], this.end[node]);
    }

    this.duration = Math.max(report.duration, 1);
    for (const { events } of this.threads.flatMap((thread) => thread.lanes)) {
      for (let index = 0, time = 0, weight = 0; index < events.length; index += 3) {
        time += events[index] * 1000;
        weight += events[index + 1];
        events[index] = time;
        events[index + 1] = weight;
        this.duration = Math.max(this.duration, time + 1);
      }
    }
  }

  /** @param {boolean} cpuOnly */
  getNodeTimes(cpuOnly) {
    return (cpuOnly && this.report.cpuTimes) || this.report.times;
  }

  /** @param {number} id */
  getShortName(id) {
    return this.functions[id].short ?? this.functions[id].name;
  }

  /** Formats `weight` in its unit, or as a sample count for a classic profile, which has no clock
   * and weights each sample as one period.
   * @param {number} weight */
  formatAmount(weight) {
    const { metric, hasClock, period } = this.report;
    if (metric === "faults") return formatPlural(Math.round(weight), "fault");
    if (metric !== "time") return formatBytes(weight);
    return hasClock ? formatTime(weight) : `${formatCount(Math.round(weight / period))} samples`;
  }

  /** Returns the text that follows a total, such as " of CPU time". */
  getAmountSuffix() {
    const { metric, hasClock, wall } = this.report;
    if (metric === "time") return hasClock ? ` of ${wall ? "wall" : "CPU"} time` : "";
    return metric === "faults" ? "" : ` ${HEAP_LABELS[metric]}`;
  }

  /** @param {string} verdict */
  formatVerdict(verdict) {
    return this.isTime ? verdict : ({ slower: "more", faster: "less" }[verdict] ?? verdict);
  }
}
