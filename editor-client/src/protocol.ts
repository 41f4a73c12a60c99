/** What the language server sends, as far as the extension reads it. See docs/language-server.md. */

export type Lane = "primary" | "escalation";
export type Outcome = "verified" | "failed" | "unverified" | "error" | "cancelled" | "question" | "answered";
export type Phase = "idle" | "working" | "checking" | "escalating" | Outcome;

export type State =
  | "running"
  | "waiting"
  | "applied"
  | "partly_applied"
  | "undone"
  | "discarded"
  | "rejected"
  | "superseded"
  | "failed"
  | "cancelled"
  | "interrupted"
  | "no_change";
export type Action =
  | "cancel"
  | "escalate"
  | "apply"
  | "discard"
  | "undo"
  | "reapply"
  | "force"
  | "reject"
  | "followUp"
  | "again";

export interface Step {
  lane: Lane;
  model: string;
  verdict: "passed" | "failed" | "unverified" | "error" | "question" | "answered" | null;
  reason: string | null;
}

export interface Status {
  workspace: string;
  run: string | null;
  state: State | null;
  phase: Phase;
  busy: boolean;
  lane: Lane | null;
  model: string | null;
  cost_usd: number | null;
  message: string | null;
  primary: string[];
  escalation: string | null;
  mode: "cascade" | Lane;
  route: Step[];
  pending: string | null;
}

export interface Run {
  id: string;
  outcome: Outcome;
  conflicts: string[];
  obstacle: string | null;
  changed: string[];
}

export interface Finding {
  path: string | null;
  line: number | null;
  message: string;
  id: string | null;
  rule: string | null;
  detail?: string;
}

export interface Check {
  name: string;
  status: string;
  summary: string;
}

export interface ChangedPath {
  path: string;
  kind: "added" | "deleted" | "edited";
}

export interface AttemptView extends Step {
  reason: string;
  interrupted: boolean;
  list_price_usd: number;
  cost_usd: number | null;
  seconds: number;
  message: string;
  steps: { action: "read" | "edit" | "run" | "say"; text: string }[];
  checks: Check[];
  failures: Finding[];
  files: ChangedPath[];
  unreached_lines: Record<string, number[] | undefined>;
  data_summary: string[];
  challenge: {
    model: string;
    result: string;
    reason: string;
    cost_usd: number | null;
    test: { path: string; content: string } | null;
  } | null;
}

export interface RunView extends Run {
  title: string;
  task: string;
  context: string[];
  follows: string | null;
  started: number;
  state: State;
  applied: boolean;
  evidence: string | null;
  reason: string;
  verdict: string;
  headline: string;
  balance: string;
  list_price_usd: number;
  cost_usd: number | null;
  message: string;
  notes: string[];
  protected: string[];
  offered: ChangedPath[];
  applied_paths: string[];
  missing: string[];
  test_edits: string[];
  deciding: number | null;
  attempts: AttemptView[];
  actions: Action[];
  doing: string | null;
}

export interface Verification {
  verdict: "passed" | "failed" | "unverified";
  headline: string;
  failures: Finding[];
  checks: Check[];
  sections: Record<string, string[]>;
  notes: string[];
}

export interface RunsChanged {
  workspace: string;
  ids: string[];
  runs: RunView[];
}

export interface ChangedFile {
  path: string;
  uri: string;
  before: string | null;
  after: string | null;
}

export interface Offer {
  id: string;
  price: { input: number; output: number } | null;
  local: boolean;
  agent?: boolean;
  context_tokens: number | null;
}

export interface ClassMemory {
  task_class: string;
  model: string;
  skip: boolean;
  reason: string;
}

/** Each command's result. */
export interface Results {
  "cascade.run": Run;
  "cascade.cancel": unknown;
  "cascade.escalate": unknown;
  "cascade.ask": Run;
  "cascade.reject": Run;
  "cascade.verify": Verification;
  "cascade.runs": unknown;
  "cascade.show": Run & { files: ChangedFile[]; attempts: AttemptView[] };
  "cascade.apply": Run;
  "cascade.discard": unknown;
  "cascade.undo": Run;
  "cascade.gate": {
    verdict: "passed" | "failed" | "unverified";
    checks: Check[];
  };
  "cascade.models": {
    models: Offer[];
    primary: string[];
    escalation: string | null;
    problems: { provider: string; code: string; message: string }[];
    fault: string | null;
  };
  "cascade.providers": { name: string; api_key_env: string | null; has_key: boolean }[];
  "cascade.init": { uri: string; warning?: string };
  "cascade.report": { html: string };
  "cascade.memory": { classes: ClassMemory[] };
  "cascade.resetMemory": { warning?: string };
}

export function isRunning(status: Status | undefined): boolean {
  return !!status?.busy && ["working", "checking", "escalating"].includes(status.phase);
}
