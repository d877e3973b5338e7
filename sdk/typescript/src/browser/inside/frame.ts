/** The script of the frame, in which none of the code runs. It starts the worker and relays.
 *
 * To receive a message is to build all that is in it, so the page gets only a string and a buffer,
 * of bounded size. Anything else becomes null, at which the page ends the frame. */
import type { Reply, Start } from "../protocol.js";

/** Above the most output that one reply can hold. */
const OUTPUT_MAX = 65 << 20;

function tell(page: MessagePort, reply: Reply): void {
  page.postMessage([JSON.stringify(reply), new ArrayBuffer(0)]);
}

async function startWorker(page: MessagePort, start: Start): Promise<void> {
  // Pyodide needs a module worker, and Chromium starts none from a blob of an opaque origin.
  const script = await start.assets["worker.js"].text();
  const url = `data:text/javascript;charset=utf-8,${encodeURIComponent(script)}`;
  const worker = new Worker(url, { type: "module" });
  worker.onerror = () => tell(page, { type: "failed", reason: "the worker could not start" });
  worker.onmessage = ({ data }) => {
    worker.onerror = null;
    const [json, buffer] = Array.isArray(data) ? data : [];
    const isShaped = typeof json === "string" && buffer instanceof ArrayBuffer;
    const bytesMax = Math.max(start.diskBytes, OUTPUT_MAX);
    if (isShaped && json.length <= start.bounds.json && buffer.byteLength <= bytesMax) {
      page.postMessage([json, buffer], [buffer]);
    } else {
      page.postMessage(null);
      worker.terminate();
    }
  };
  page.onmessage = ({ data }) => worker.postMessage(data);
  worker.postMessage(start);
}

onmessage = ({ source, ports: [page] }) => {
  if (source !== parent || !page) return;
  onmessage = null;
  // Any site can frame this page, so it does nothing while it has the application's origin.
  if (origin !== "null") return tell(page, { type: "failed", reason: "the frame has an origin" });
  page.onmessage = ({ data }) => startWorker(page, data);
  tell(page, { type: "framed" });
};
