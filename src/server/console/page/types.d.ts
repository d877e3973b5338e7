// What the page reads of /v1. src/server/v1/openapi.json is the contract.

type Isolation = Record<string, string | number | boolean | null>;

interface RunSummary {
  id: string;
  seq: number;
  owner: string;
  started_at: string;
  sandbox: string | null;
  language: string | null;
  excerpt: string | null;
  status: string;
  limit: string | null;
  exit_code: number | null;
  duration_ms: number | null;
  cpu_ms: number | null;
  memory_peak_mb: number | null;
  denial_count: number;
}

interface RunPage {
  runs: RunSummary[];
  next: number | null;
  latest: number;
}

interface NetworkRequest {
  time: string;
  decision: string;
  host: string;
  port: number | null;
  method: string | null;
  path: string | null;
  reason: string | null;
  credentials: string[] | null;
}

interface RunOutput {
  stdout: string;
  stdout_dropped: number;
  stderr: string;
  stderr_dropped: number;
  traceback: string;
  traceback_dropped: number;
  results: Record<string, string>[];
  results_dropped: number;
}

interface Run extends RunSummary {
  code: string | null;
  command: string[] | null;
  args: string[] | null;
  sha256: string | null;
  cut: boolean;
  packages: string[] | null;
  policy: object | null;
  signal: number | null;
  hint: string | null;
  isolation: Isolation | null;
  denials: { kind: string; target: string; remedy: string | null }[];
  requests: NetworkRequest[];
  request_count: number;
  output: RunOutput | null;
}

interface Sandbox {
  id: string;
  owner?: string;
  state: string;
  created_at: string;
  expires_at: string | null;
  metadata: Record<string, string>;
  policy: { memory_mb?: number; cpus?: number; project?: string | null };
  isolation: Isolation;
  origin?: { snapshot: string; sandbox: string | null } | null;
}

interface Snapshot {
  id: string;
  name: string | null;
  created_at: string;
  size: number;
  variables: boolean;
  taken_of: string | null;
}

interface Sample {
  time: string;
  cpus: number;
  memory_mb: number | null;
}

interface Usage {
  samples: Sample[];
}

interface Process {
  id: string;
  pid: number | null;
  running: boolean;
  command: string[];
  result: { status: string; exit_code: number } | null;
}

interface ProcessOutput {
  stdout: string;
  stderr: string;
  next: number;
  dropped: number;
  running: boolean;
}

interface Port {
  port: number;
  url: string | null;
  address: string | null;
}

interface ChangeSet {
  id: string;
  owner?: string;
  project: string;
  started_at: string;
  running: boolean;
  files: number | null;
  error: string | null;
}

interface Changes {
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
  diff: string | null;
}

type Share = Record<"runs" | "queued" | "sandboxes" | "connections" | "memory_mb", number | null>;

interface Load {
  used: Share;
  limit: Share;
  parked: number;
}

interface Host {
  version: string;
  token: string;
  operator: boolean;
  status: string;
  isolation: Isolation | null;
  load: Load;
  tokens: { name: string; operator: boolean; load: Load }[];
  pools: ({ language: string | null } & Record<
    "ready" | "starting" | "target" | "hits" | "misses" | "failures",
    number
  >)[];
  audit: { code: string; output_kb: number; plots_kb: number };
  problem: string | null;
  advice: string | null;
  policy: object | null;
}

// The page's own.

type Child = Node | string | number | false | null | undefined | Child[];
type Query = Record<string, string | number | boolean | null | undefined>;

/** What a view is given. It lasts until `signal` aborts. */
interface View {
  root: HTMLElement;
  /** What follows the view's name in the address. */
  id: string;
  params: URLSearchParams;
  /** As it was at signing in. */
  host: Host;
  signal: AbortSignal;
}
