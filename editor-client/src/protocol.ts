/** What the language server sends, as far as the extension reads it. See docs/language-server.md. */

export type Lane = "primary" | "escalation";
export type Outcome = "verified" | "failed" | "unverified" | "error" | "cancelled";
export type Phase = "idle" | "working" | "checking" | "escalating" | Outcome;

export interface Step {
  lane: Lane;
  model: string;
  verdict: "passed" | "failed" | "unverified" | "error" | null;
  reason: string | null;
}

export interface Status {
  workspace: string;
  run: string | null;
  phase: Phase;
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
  "cascade.show": Run & { files: ChangedFile[] };
  "cascade.apply": Run;
  "cascade.discard": unknown;
  "cascade.undo": unknown;
  "cascade.gate": {
    verdict: "passed" | "failed" | "unverified";
    checks: { name: string; status: string; summary: string }[];
  };
  "cascade.models": { models: Offer[]; primary: string[]; escalation: string | null };
  "cascade.providers": { name: string; api_key_env: string | null; has_key: boolean }[];
  "cascade.init": { uri: string };
  "cascade.report": { html: string };
  "cascade.memory": { classes: ClassMemory[] };
  "cascade.resetMemory": unknown;
}

export function isRunning(status: Status | undefined): boolean {
  return status?.run != null && ["working", "checking", "escalating"].includes(status.phase);
}
