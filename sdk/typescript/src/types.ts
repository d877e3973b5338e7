/** Options and answers. Members are spelled as in the HTTP API and in policy files. */

/** Code, or a command and its arguments. */
export type Program = string | readonly string[];
export type Data = string | Uint8Array;
export type Policy = Record<string, unknown>;

/** Among a run's `files`, one that can be executed. */
export interface Executable {
  executable: Data;
}

export interface ClientOptions {
  /** By default $HUTCH_URL, else a private server that ends with this program. */
  url?: string;
  /** By default $HUTCH_TOKEN. */
  token?: string;
  /** Gives this client a private server of its own, with these flags of `hutch serve`. */
  serve?: readonly string[];
  /** How long the server may be silent. */
  read_timeout_s?: number;
}

export interface RunOptions {
  /** A program, or the folder of a venv or the like. For a fresh sandbox on a private server. */
  interpreter?: string;
  language?: string;
  args?: readonly string[];
  stdin?: Data;
  files?: Record<string, Data | Executable>;
  return_files?: boolean;
  /** Does only that half of a compiled language's work. */
  phase?: "compile" | "run";
  /** Its id or name. For a fresh sandbox. */
  snapshot?: string;
  packages?: readonly string[];
  policy?: Policy;
  /** Short for the key of `policy`, as the next three are. */
  project?: string;
  timeout_s?: number | null;
  cpu_s?: number | null;
  env?: Record<string, string>;
  /** Aborting it cancels the run. */
  signal?: AbortSignal;
}

/** A piece of a run's output, as it was written. */
export interface Output {
  type: "stdout" | "stderr";
  text: string;
  data: Uint8Array;
}

/** A file that a run made or changed. `data` needs `return_files`. */
export interface RunFile {
  path: string;
  size: number;
  data?: Uint8Array;
}

export interface Entry {
  path: string;
  type: string;
  size: number;
  mode: number;
  modified_at: string;
  link: string | null;
}

export interface SandboxInfo {
  id: string;
  created_at: string;
  /** Null while it is saved on disk. */
  expires_at: string | null;
  ttl_s: number;
  state: "running" | "paused";
  persist: boolean;
  on_expiry: "delete" | "pause";
  metadata: Record<string, string>;
  policy: Policy;
  isolation: Record<string, unknown>;
}

/** A sandbox's saved state. Where `variables` is false it has files only, for `reason`. */
export interface Snapshot {
  id: string;
  name: string | null;
  created_at: string;
  size: number;
  variables: boolean;
  reason: string | null;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

/** A process's output from some offset on. `dropped` bytes of it are no longer kept. */
export interface ProcessOutput {
  stdout: string;
  stderr: string;
  /** The exact bytes, if they are not UTF-8. */
  stdout_base64?: string;
  stderr_base64?: string;
  next: number;
  dropped: number;
  running: boolean;
}

/** What has been changed in a project. Paths are relative to it. */
export interface ChangeSummary {
  id: string;
  project: string;
  version: string;
  added: string[];
  modified: string[];
  deleted: string[];
  ignored: { path: string; files: number }[];
  refs: { name: string; before: string | null; after: string | null }[];
  staged: boolean;
  run_by_tools: string[];
  left_out: string[];
  truncated: boolean;
}
