// The flame graph's boxes, top-down or inverted. Children are computed when they are first drawn.

/** @typedef {import("./report.js").NodeTimes} NodeTimes */

/**
 * @typedef {object} Box
 * @property {number} id The function ID.
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} ns
 * @property {number} oldNs 0 except in a comparison.
 * @property {number} weight The value that determines the width.
 * @property {number} offset The total weight to the left of the box.
 * @property {number[]} walks Node pairs: the node that supplies the time, and the current node
 *     of the traversal that started there.
 * @property {Box[] | null} children Sorted by descending weight.
 */

/** @typedef {import("./report.js").Profile} Profile */
/** @typedef {Pick<import("./state.js").ViewSelection, "inverted" | "widths" | "mergedId" | "zoom" | "invertedZoom">} GraphOptions */

/** Returns a flag for each node, set if its stack starts with the function IDs in `path`. If
 * `mergedId` is nonzero, a stack starts at its innermost call of that function.
 * @param {Profile} profile @param {number[]} path @param {number} mergedId */
function flagStacksStartingWith({ report }, path, mergedId) {
  const { parent, label } = report.tree;
  // The number of matched elements of `path`, or -1 after a mismatch.
  const matched = new Int32Array(parent.length);
  matched[0] = mergedId ? -1 : 0;
  for (let node = 1; node < parent.length; node++) {
    const count = mergedId && label[node] === mergedId ? 0 : matched[parent[node]];
    matched[node] = count === path.length ? count : path[count] === label[node] ? count + 1 : -1;
  }
  return matched.map((count) => Number(count === path.length));
}

/** Returns a flag for each node, set if its stack ends with `path`, which is innermost first.
 * @param {Profile} profile @param {number[]} path */
function flagStacksEndingWith({ report }, path) {
  const { parent, label } = report.tree;
  return parent.map((_, start) => {
    let count = 0;
    for (let node = start; node && label[node] === path[count]; node = parent[node]) count++;
    return Number(count === path.length);
  });
}

/** Returns the time that each node supplies to its box, and at index 0 the time of the graph.
 * @param {Profile} profile @param {NodeTimes} times @param {GraphOptions} options */
function computeNodeWeights(profile, times, { inverted, mergedId, zoom, invertedZoom }) {
  const { parent, label } = profile.report.tree;
  const flags = inverted
    ? flagStacksStartingWith(profile, zoom, mergedId)
    : flagStacksEndingWith(profile, invertedZoom);
  const weights = new Float64Array(parent.length);
  for (let node = parent.length - 1; node > 0; node--) {
    if (flags[node]) weights[node] += times.self[node];
    if (inverted || (mergedId && label[node] === mergedId)) weights[0] += weights[node];
    else if (parent[node] || !mergedId) weights[parent[node]] += weights[node];
  }
  return weights;
}

export class Boxes {
  /** @param {Profile} profile @param {NodeTimes} times @param {GraphOptions} options */
  constructor(profile, times, options) {
    const oldTimes = profile.report.comparison?.oldTimes;
    this.profile = profile;
    this.inverted = options.inverted;
    this.widths = options.widths;
    this.mergedId = options.inverted ? 0 : options.mergedId;
    this.ns = computeNodeWeights(profile, times, options);
    this.oldNs = oldTimes && computeNodeWeights(profile, oldTimes, options);
    this.root = this.createBox(0, null);
    this.root.walks.push(0, 0);
    this.root.ns = this.ns[0];
    this.root.oldNs = this.oldNs?.[0] ?? 0;
    this.updateWeight(this.root);
  }

  /** @param {number} id @param {Box | null} parent @returns {Box} */
  createBox(id, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return { id, parent, depth, ns: 0, oldNs: 0, weight: 0, offset: 0, walks: [], children: null };
  }

  /** @param {Box} box */
  updateWeight(box) {
    box.weight = (this.widths === "old" ? 0 : box.ns) + (this.widths === "new" ? 0 : box.oldNs);
  }

  /** Advances each traversal in `box.walks` by one level.
   * @param {Box} box @param {(start: number, reached: number) => void} visit */
  advanceWalks({ walks, parent }, visit) {
    const { end, report } = this.profile;
    const isMerged = (/** @type {number} */ node) =>
      this.mergedId !== 0 && report.tree.label[node] === this.mergedId;
    if (!parent && (this.inverted || this.mergedId)) {
      for (let node = 1; node < end.length; node++) {
        if (this.inverted || isMerged(node)) visit(node, node);
      }
    } else if (!this.inverted) {
      for (let index = 0; index < walks.length; index += 2) {
        for (let node = walks[index] + 1; node < end[walks[index]]; node = end[node]) {
          if (!isMerged(node)) visit(node, node);
        }
      }
    } else {
      for (let index = 0; index < walks.length; index += 2) {
        const caller = report.tree.parent[walks[index + 1]];
        if (caller) visit(walks[index], caller);
      }
    }
  }

  /** @param {Box} box */
  getChildren(box) {
    if (box.children) return box.children;
    /** @type {Map<number, Box>} */
    const byFunction = new Map();
    this.advanceWalks(box, (start, reached) => {
      const oldNs = this.oldNs?.[start] ?? 0;
      if (!this.ns[start] && !oldNs) return;
      const id = this.profile.report.tree.label[reached];
      const child = byFunction.get(id) ?? this.createBox(id, box);
      byFunction.set(id, child);
      child.walks.push(start, reached);
      child.ns += this.ns[start];
      child.oldNs += oldNs;
      this.updateWeight(child);
    });
    box.walks = [];
    box.children = [...byFunction.values()].filter((child) => child.weight > 0);
    box.children.sort((a, b) => b.weight - a.weight);
    let { offset } = box;
    for (const child of box.children) {
      child.offset = offset;
      offset += child.weight;
    }
    return box.children;
  }

  /** Returns the box that the function IDs in `path` lead to, or its nearest existing ancestor.
   * @param {number[]} path */
  findBox(path) {
    let box = this.root;
    for (const id of path) {
      const child = this.getChildren(box).find((candidate) => candidate.id === id);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/** Returns the boxes from the root to `box`.
 * @param {Box} box */
export function getPathTo(box) {
  const path = [box];
  for (let ancestor = box.parent; ancestor; ancestor = ancestor.parent) path.push(ancestor);
  return path.reverse();
}
