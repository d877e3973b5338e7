// A process's output, followed as it is written. It is asked for piece by piece, since an event
// stream would make the process wait for a slow page.
import { get, repeat } from "./api.js";
import { fill, h, lines } from "./dom.js";
import { size } from "./format.js";

const WAIT_S = 25;
const SHOWN_MAX = 256 * 1024; // characters

/** @param {string} text */
const remark = (text) => h("span", { class: "remark" }, text);

/** @param {HTMLElement} pane @param {ProcessOutput} output */
function append(pane, output) {
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  if (output.dropped > 0) pane.append(remark(`${size(output.dropped)} is no longer kept`));
  for (const name of /** @type {const} */ (["stdout", "stderr"])) {
    const text = output[name].replaceAll("\r\n", "\n");
    if (text.length > SHOWN_MAX) pane.append(remark("Earlier output is left out"));
    if (text) pane.append(h("span", { class: name }, lines(text.slice(-SHOWN_MAX))));
  }
  if (!output.running) pane.append(remark("The process has ended"));
  let excess = (pane.textContent ?? "").length - 2 * SHOWN_MAX;
  if (excess > 0) {
    for (; excess > 0; pane.firstChild?.remove())
      excess -= pane.firstChild?.textContent?.length ?? excess;
    pane.prepend(remark("Earlier output is left out"));
  }
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

/** @param {View} view @param {string} path of the process @param {HTMLElement} pane */
export async function followLog(view, path, pane) {
  let from = 0;
  fill(pane);
  try {
    await repeat(view, 200, async () => {
      /** @type {ProcessOutput} */
      const output = await get(view, `${path}/output`, { from, wait: WAIT_S, passive: true });
      from = output.next;
      append(pane, output);
      return output.running;
    });
  } catch (error) {
    pane.append(remark(/** @type {Error} */ (error).message));
  }
}
