// The details panel's explanation of a wait for other threads.

import { createElement } from "./dom.js";
import { formatTime } from "./format.js";
import { createFunctionList } from "./functions.js";
import { getIntervalSelection } from "./state.js";

/** Returns a heading and a stack for each thread on the path.
 * @param {import("./state.js").State} state @param {import("./report.js").Link[]} links */
export function createCriticalPathDetails(state, links) {
  return links.flatMap((link, index) => {
    const label = state.profile.threadsById.get(link.thread)?.label ?? "another thread";
    const verb = index ? "Which waited" : "Waited";
    const heading = `${verb} ${formatTime(link.to - link.from)} for ${label}${link.exact ? "" : ", inferred"}`;
    const scope = getIntervalSelection(state.profile, link.thread, {
      from: link.from,
      to: link.to,
    });
    return link.stack.length
      ? createFunctionList(state, heading, link.stack, [], scope)
      : [createElement("h3", "", heading)];
  });
}
