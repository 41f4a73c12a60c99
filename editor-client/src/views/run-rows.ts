import type * as vscode from "vscode";
import type { RunView, State, Verification } from "../protocol";
import { altersTests, fileIn, type Named, unapplied } from "../runs";
import {
  attemptRow,
  BAD,
  checkRow,
  dataRow,
  DOUBTFUL,
  fileRow,
  findingRow,
  GOOD,
  lookOf,
  messageRow,
} from "./attempt-rows";
import type { Question } from "./question";
import { isOffered } from "./review";
import { costOf, count } from "./text";
import type { Row } from "./tree";

const STATES: Record<State, [words: string, icon: string, color?: string]> = {
  running: ["running", "loading~spin"],
  waiting: ["to review", "git-pull-request", "charts.blue"],
  applied: ["applied", "check", GOOD],
  partly_applied: ["partly applied", "checklist", "charts.blue"],
  undone: ["undone", "history"],
  discarded: ["discarded", "trash"],
  rejected: ["rejected", "thumbsdown"],
  superseded: ["in its follow-up", "arrow-up"],
  failed: ["failed", "error", BAD],
  cancelled: ["cancelled", "circle-slash"],
  interrupted: ["cut short", "debug-disconnect", DOUBTFUL],
  no_change: ["no change", "dash"],
};

export function stateOf(run: RunView): (typeof STATES)[State] {
  if (run.outcome === "question") return ["asks you", "question", DOUBTFUL];
  if (run.outcome === "answered") return ["answered", "comment"];
  if (run.applied && run.missing.length > 0) return ["no longer in your files", "history"];
  return STATES[run.state];
}

export function runRow(
  folder: vscode.WorkspaceFolder,
  run: RunView,
  isNewest: boolean,
  asked?: Question,
): Row {
  const named = { folder, run: run.id };
  const [state, icon, color] = stateOf(run);
  const attempts = run.attempts.map((attempt, index) => {
    const canForce = run.actions.includes("force") && attempt.files.length > 0 && !isOffered(run, index + 1);
    return attemptRow({ ...named, attempt: index + 1 }, attempt, canForce ? ["force"] : []);
  });
  const notes = run.notes.map((label, index) => ({ key: `note${String(index)}`, label, icon: "info" }));
  const rows =
    run.state === "running"
      ? [
          asked
            ? questionRow(asked)
            : { key: "doing", label: run.doing ?? "In another window or terminal", icon: "pulse" },
          ...attempts,
        ]
      : [...outcomeRows(named, run), ...attempts, costRow(run)];
  const open = isNewest || run.state === "waiting";
  return {
    key: `${run.id}-${String(open)}`,
    label: run.title,
    description: `${state} · ${run.id} · ${costOf(run)}`,
    tooltip: `${run.task}\n\n${run.id}, ${state}, ${new Date(run.started * 1000).toLocaleString()}`,
    icon,
    color,
    children: [...rows, ...notes, taskRow(folder, run)].filter((row) => !!row),
    open,
    buttons: [
      ...run.actions.filter((action) => action !== "force"),
      ...(run.offered.length > 1 ? ["files"] : []),
    ],
    named,
  };
}

export function verificationRow(folder: vscode.WorkspaceFolder, result: Verification): Row {
  const lines = (labels: string[]) => labels.map((label, index) => ({ key: String(index), label }));
  const children: Row[] = [
    ...result.failures.map((finding, index) =>
      findingRow(finding, index, finding.path ? fileIn(folder, finding.path) : undefined),
    ),
    ...result.checks.map(checkRow),
    ...Object.entries(result.sections).map(([label, items]) => ({
      key: label,
      label,
      children: lines(items),
      open: true,
    })),
    ...lines(result.notes),
  ];
  return {
    key: "tree",
    label: "Working tree",
    description: result.headline,
    ...lookOf(result.verdict),
    children,
    open: true,
  };
}

export function questionRow({ text, choices }: Question): Row {
  const children = choices.map((choice): Row => ({
    key: choice,
    label: choice,
    icon: "arrow-right",
    click: ["cascade.editor.answer", choice],
  }));
  return { key: "question", label: text, icon: "question", color: DOUBTFUL, children, open: true };
}

function outcomeRows(named: Named, run: RunView): (Row | false)[] {
  const number = run.deciding ?? 0;
  const deciding = { ...named, attempt: number };
  const step = (label: string, icon: string, command: string, ...more: unknown[]): Row => ({
    key: command,
    label,
    icon,
    color: "textLink.foreground",
    click: [`cascade.editor.${command}`, named, ...more],
  });
  const canGoOn = run.actions.includes("followUp");
  if (run.outcome === "answered") return [messageRow(deciding, run.message, "comment")];
  if (run.outcome === "question")
    return [messageRow(deciding, run.message, "question"), canGoOn && step("Answer…", "reply", "followUp")];
  const [word = "", ...why] = run.verdict.split(/: | \(/);
  const verdict: Row = {
    key: "verdict",
    label: run.outcome === "verified" && run.evidence ? `${word}: ${run.evidence}` : word,
    description:
      run.outcome === "verified" && run.evidence ? why.slice(1).join(": ").replace(/\)$/, "") : run.reason,
    tooltip: run.verdict,
    ...(run.outcome === "verified" ? { icon: "verified-filled", color: GOOD } : lookOf(run.outcome)),
  };
  const canRepeat = run.actions.includes("again");
  return [
    run.state !== "cancelled" && verdict,
    ...(run.offered.length > 0 ? changeRows(deciding, run) : []),
    run.state === "failed" &&
      run.outcome === "failed" &&
      canGoOn &&
      step("Follow up with a hint…", "reply", "followUp"),
    canRepeat &&
      run.protected.length > 0 &&
      step(`Allow edits to ${run.protected.join(", ")}, and run again`, "unlock", "allow"),
    canRepeat && run.outcome !== "failed" && step("Run again", "refresh", "again"),
  ];
}

function costRow({ balance }: RunView): Row {
  const [label = "", ...rest] = balance.replace(/\.$/, "").split("; ");
  return { key: "cost", label, description: rest.join("; "), tooltip: balance, icon: "credit-card" };
}

function changeRows(named: Required<Named>, run: RunView): (Row | false)[] {
  const attempt = run.attempts[named.attempt - 1];
  if (!attempt) return [];
  const left = run.applied ? unapplied(run) : [];
  const files = (ofTests: boolean) =>
    run.offered
      .filter(({ path }) => altersTests(run, path) === ofTests)
      .map((file) => fileRow(named, attempt, file, left.includes(file.path) ? "not applied" : ""));
  const tests = run.test_edits.filter((test) => !run.offered.some(({ path }) => path === test));
  return [
    {
      key: "change",
      label: "Change",
      description: count(run.offered.length, "file"),
      icon: "diff",
      click: ["cascade.editor.review", named],
      children: files(false),
      open: true,
    },
    run.test_edits.length > 0 && {
      key: "tests",
      label: "Changes to existing tests",
      description: run.state === "waiting" ? "need your approval" : "",
      icon: "warning",
      color: DOUBTFUL,
      children: [
        ...files(true),
        ...tests.map((test) => ({
          key: test,
          label: test.split("::").at(-1) ?? test,
          tooltip: test,
          icon: "beaker",
        })),
      ],
      open: true,
    },
    dataRow(attempt),
  ];
}

/** Only where the run's own row does not already say it all. */
function taskRow(folder: vscode.WorkspaceFolder, run: RunView): Row | false {
  const lines = run.task === run.title ? [] : run.task.split("\n").filter((line) => line.trim());
  const children: Row[] = [
    ...lines.slice(0, 20).map((label, index) => ({ key: String(index), label })),
    ...run.context.map((path): Row => {
      const file = fileIn(folder, path);
      return { key: `/${path}`, label: path, description: "context", file, click: ["vscode.open", file] };
    }),
  ];
  const description = run.follows ? `follows ${run.follows}` : run.context.join(", ");
  return (
    (children.length > 0 || !!run.follows) && {
      key: "task",
      label: "Task",
      description,
      icon: "note",
      children,
    }
  );
}
