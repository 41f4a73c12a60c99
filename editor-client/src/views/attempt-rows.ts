import * as vscode from "vscode";
import type { AttemptView, ChangedPath, Check, Finding } from "../protocol";
import { fileIn, type Named } from "../runs";
import { textUri } from "./run-texts";
import { costOf, count, LANES, money } from "./text";
import type { Row } from "./tree";

export const GOOD = "charts.green";
export const BAD = "testing.iconFailed";
export const DOUBTFUL = "list.warningForeground";
type Look = Pick<Row, "icon" | "color">;

const LOOKS: Record<string, Look | undefined> = {
  passed: { icon: "pass", color: GOOD },
  confirmed: { icon: "pass", color: GOOD },
  failed: { icon: "error", color: BAD },
  refuted: { icon: "error", color: BAD },
  unverified: { icon: "unverified", color: DOUBTFUL },
  error: { icon: "warning", color: DOUBTFUL },
  skipped: { icon: "debug-step-over", color: DOUBTFUL },
  question: { icon: "question" },
  answered: { icon: "comment" },
  working: { icon: "loading~spin" },
};
const STEP_ICONS = { read: "search", edit: "edit", run: "play", say: "comment" };

export function lookOf(verdict: string): Look {
  return LOOKS[verdict] ?? { icon: "circle-slash" };
}

/** What failed it comes first, since that is what someone opens an attempt for. */
export function attemptRow(named: Required<Named>, attempt: AttemptView, buttons: string[]): Row {
  const verdict = attempt.interrupted ? "stopped" : (attempt.verdict ?? "working");
  const steps = attempt.steps.map(({ action, text }, index) => ({
    key: `step${String(index)}`,
    label: text,
    icon: STEP_ICONS[action],
  }));
  const spent = `${costOf(attempt)} · ${attempt.seconds.toFixed(1)} s`;
  const details: (Row | false)[] = [
    ...attempt.failures.map((finding, index) => failureRow(named, attempt, finding, index)),
    challengeRow(named, attempt),
    ...attempt.checks.map(checkRow),
    dataRow(attempt),
    attempt.files.length > 0 && {
      key: "diff",
      label: "Diff",
      description: attempt.files.map(({ path }) => path).join(", "),
      icon: "diff",
      click: ["cascade.editor.review", named],
    },
    !!attempt.message && messageRow(named, attempt.message, "comment"),
    steps.length > 0 && {
      key: "steps",
      label: count(steps.length, "step"),
      description: spent,
      icon: "list-ordered",
      children: steps,
    },
  ];
  return {
    key: `${String(named.attempt)}-${verdict}`,
    label: `${LANES[attempt.lane]} ${attempt.model}`,
    description: attempt.reason || verdict,
    tooltip: `${LANES[attempt.lane]} ${attempt.model}: ${verdict}\n${attempt.reason}\n${spent}`,
    ...lookOf(verdict),
    children: attempt.verdict ? details.filter((row) => !!row) : steps,
    open: ["working", "failed"].includes(verdict),
    buttons,
    named,
  };
}

export function messageRow(named: Required<Named>, message: string, icon: string): Row {
  const uri = textUri(named, "message", `Cascade ${named.run}.md`);
  return { key: "message", label: message, icon, click: ["vscode.open", uri] };
}

export function fileRow(
  named: Required<Named>,
  attempt: AttemptView,
  { path, kind }: ChangedPath,
  note = "",
): Row {
  const unreached = attempt.unreached_lines[path]?.length;
  const remarks = [
    note,
    kind !== "edited" && kind,
    unreached && `${count(unreached, "line")} that no test ran`,
  ];
  return {
    key: path,
    label: path,
    description: remarks.filter(Boolean).join(" · "),
    file: textUri(named, "after", path),
    click: ["cascade.editor.review", named, path],
  };
}

export function dataRow({ data_summary }: AttemptView): Row | false {
  const children = data_summary.map((label, index) => ({ key: String(index), label }));
  return children.length > 0 && { key: "data", label: "Data", icon: "database", children, open: true };
}

export function checkRow({ name, status, summary }: Check): Row {
  return {
    key: `check-${name}`,
    label: name,
    description: summary || status.replace("_", " "),
    icon: "beaker",
    color: lookOf(status).color,
  };
}

export function findingRow(finding: Finding, index: number, uri: vscode.Uri | undefined): Row {
  const line = (finding.line ?? 1) - 1;
  const selection = new vscode.Range(line, 0, line, 0);
  const name = finding.id?.split("::").at(-1) ?? finding.rule;
  const row = {
    key: `failure${String(index)}`,
    tooltip: [finding.id, finding.message, finding.detail].filter(Boolean).join("\n"),
    click: uri && (["vscode.open", uri, { selection }] satisfies Row["click"]),
  };
  return {
    ...row,
    label: name ?? finding.message,
    description: finding.path ? `${finding.path}:${String(line + 1)}` : "",
    icon: "close",
    color: BAD,
    children: name ? [{ ...row, label: finding.message }] : [],
    open: index < 3,
  };
}

/** A failure's line is a line of the attempt's own version of the file. */
function failureRow(named: Required<Named>, attempt: AttemptView, finding: Finding, index: number): Row {
  const { path } = finding;
  if (!path) return findingRow(finding, index, undefined);
  const isChanged = attempt.files.some((file) => file.path === path);
  const part = path === attempt.challenge?.test?.path ? "test" : isChanged && "after";
  return findingRow(finding, index, part ? textUri(named, part, path) : fileIn(named.folder, path));
}

function challengeRow(named: Required<Named>, { challenge }: AttemptView): Row | false {
  if (!challenge) return false;
  const { model, result, reason, test } = challenge;
  const uri = test && textUri(named, "test", test.path);
  return {
    key: "challenge",
    label: `Challenge: ${result}`,
    description: model,
    tooltip: `${model} wrote a test for the task: ${result}\n${reason}\n${money(challenge.cost_usd)}`,
    icon: "law",
    color: lookOf(result).color,
    children: uri ? [{ key: "test", label: test.path, file: uri, click: ["vscode.open", uri] }] : [],
    open: result === "refuted",
  };
}
