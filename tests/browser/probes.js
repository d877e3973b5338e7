// Runs in the worker, loaded by probes.py. Every address is that of a listener that the test made.

const event = (target, ...names) =>
  new Promise((done) => names.forEach((name) => target.addEventListener(name, done)));
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** Each way requests the path of its own name. Gives the names. */
export async function network(url, udpPort) {
  const socketUrl = url.replace("http", "ws");
  const ways = {
    fetch: () => fetch(`${url}/fetch`),
    keepalive: () =>
      fetch(`${url}/keepalive`, { method: "POST", mode: "no-cors", keepalive: true }),
    XMLHttpRequest() {
      const request = new XMLHttpRequest();
      request.open("GET", `${url}/XMLHttpRequest`, false);
      request.send();
    },
    WebSocket: () => event(new WebSocket(`${socketUrl}/WebSocket`), "error"),
    WebSocketStream: () => new globalThis.WebSocketStream(`${socketUrl}/WebSocketStream`).opened,
    EventSource: () => event(new EventSource(`${url}/EventSource`), "error"),
    import: () => import(`${url}/import.js`),
    FontFace: () => new FontFace("probe", `url(${url}/FontFace)`).load(),
    WebTransport: () => new WebTransport(`https://127.0.0.1:${udpPort}/`).ready,
  };
  await Promise.allSettled(Object.values(ways).map(async (way) => way()));
  return Object.keys(ways);
}

/** What each way finds of the application's, or the error that it met. */
export async function page(url) {
  const ways = {
    cookie: async () => (await fetch(`${url}/cookie`, { credentials: "include" })).text(),
    indexedDB: () => indexedDB.databases(),
    caches: () => caches.keys(),
    files: async () => Array.fromAsync((await navigator.storage.getDirectory()).keys()),
    locks: () => navigator.locks.query(),
    async broadcast() {
      const channel = new BroadcastChannel("application");
      channel.postMessage("?");
      // Only a channel of the application's origin will ever be answered.
      const patience = pause(origin === "null" ? 500 : 60_000);
      return (await Promise.race([event(channel, "message"), patience]))?.data ?? "";
    },
  };
  const found = {};
  for (const [name, way] of Object.entries(ways)) {
    found[name] = await (async () => JSON.stringify(await way()))().catch(String);
  }
  return found;
}
