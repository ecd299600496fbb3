// What the server sends, as far as the page uses it. `tidewatch::observe` defines it. Instants are Unix milliseconds.

interface Note { at: number; key: string | null; text: string }
interface ByClock { event: number; processing: number }
interface Checkpoint { number: number; at: number; seconds: number; bytes: number }

interface Partition {
  name: string;
  state: "caught_up" | "behind" | "paused" | "idle" | "unreachable" | "in_grace" | "stalled" | "lagging" | "ended";
  records: number;
  backlog: number | null;
  time: number | null;
  watermark: number | null;
  is_live: boolean;
  stalled_since: number | null;
  holds_time_back: boolean;
}

interface Operator {
  id: string;
  kind: "source" | "function" | "exchange" | "keyed" | "calls" | "sink";
  inputs: { operator: number; side_output: string | null }[];
  counts: { keys: number; late_records: number; rejected_records: number; counters: Record<string, number>; gauges: Record<string, number> };
  rate_in: number;
  rate_out: number;
  load: number;
  backpressure: number;
  is_full: boolean;
  watermark: number | null;
  keyed: { timers: ByClock; memory_bytes: number; hottest_keys: { key: string; share: number }[] } | null;
  partitions: Partition[];
  target: { waiting_bytes: number; writing_seconds: number; notice: string | null } | null;
  timeouts: Note[];
  rejects: Note[];
}

interface JobWorker {
  process: number;
  load: number;
  keys: number;
  stuck: { operator: number; seconds: number; callback: { key: string; seconds: number } | null } | null;
}

interface Status {
  at: number;
  since: number;
  has_checkpoints: boolean;
  phase: { name: "starting" | "running" | "restarting" | "stopped" | "finished" | "failed"; error?: string };
  restarts: number;
  operators: Operator[];
  workers: JobWorker[];
  checkpoint: Checkpoint | null;
  notices: Note[];
}

interface Point {
  at: number;
  operators: Record<string, { outcomes: Record<string, number>; gauges: Record<string, number>; keys: number }>;
  checkpoint: Checkpoint | null;
}

// The answer of `/api/cases`, whose instants are RFC 3339 text. `rule` is null for a command's one rule.
interface Cases { checkpoint: number; taken: string | null; rules: CaseCounts[]; cases: Case[]; next: string | null }

interface CaseCounts {
  rule: string | null;
  operator: string;
  open: number;
  paused: number;
  overdue: number;
  next_deadline: string | null;
  /** Where the rule's event time would be if nothing held it back. */
  now: string | null;
}

interface Case {
  rule: string | null;
  key: string;
  status: "open" | "paused" | "silent" | "timed_out";
  deadline: string | null;
  overdue: boolean;
  event: unknown;
}

interface Upcoming {
  operator: string;
  clock: "event" | "processing";
  step_ms: number;
  steps: number[];
  overdue: number;
  later: number;
  is_exact: boolean;
}

interface Reason { why: string; sentence: string }
interface Wait { label: string; reason: Reason }

interface Finding {
  operator: string;
  stored: { state: unknown; collections: { name: string; kind: string; len: number; items: unknown[] }[] } | null;
  meaning: string | null;
  timers: Wait[];
  held: Wait[];
}

interface Explanation {
  key: string;
  answer: Reason;
  findings: Finding[];
  troubles: Reason[];
  rejected: number;
  rejects: Note[];
  other_keys: string[];
  checkpoint: [number, number | null] | null;
}

// The page's own types.

interface Rule {
  /** Empty for a command's one rule. */
  name: string;
  label: string;
  kind: "deadline" | "silence";
  operator: Operator;
  rejected: number;
}

interface Series { name: string; legend?: string; points: [number, number][] }

interface JSON { rawJSON?(text: string): unknown }
