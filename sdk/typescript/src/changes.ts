import { send, sendForBytes } from "./http.js";
import type { Server } from "./server.js";
import type { ChangeSummary } from "./types.js";

/** A project's changes as they were when they were asked for. */
export interface Changes extends ChangeSummary {
  /** A patch that `git apply` takes, or null if it is over 2 MiB. */
  diff: string | null;
  /** Its exact bytes, if they are not UTF-8. */
  diff_base64?: string;
  /** Applies all of them, or those beneath `paths`. Without `force` it changes nothing if the
   * sandbox has changed more since, or the host one of the same files. */
  apply(options?: { paths?: readonly string[]; force?: boolean }): Promise<ChangeSummary>;
  /** The sandbox must have ended. */
  discard(): Promise<void>;
}

/** @internal */
export async function changesOf(server: Server, id: string): Promise<Changes> {
  const path = `/v1/changes/${encodeURIComponent(id)}`;
  const seen = await send<Changes>(server, { method: "GET", path: `${path}?diff=true` });
  return {
    ...seen,
    apply(options = {}) {
      const json = { ...options, version: options.force ? undefined : seen.version };
      return send(server, { method: "POST", path: `${path}/apply`, json });
    },
    async discard() {
      await sendForBytes(server, { method: "DELETE", path });
    },
  };
}
