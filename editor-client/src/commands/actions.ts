import * as vscode from "vscode";
import { isRunning, type RunView, type Status } from "../protocol";
import type { ServerState } from "../server/server";
import type { Question } from "../views/question";
import { withoutIcons } from "../views/text";

const LABELS = {
  escalate: "$(arrow-up) Escalate Now",
  cancel: "$(circle-slash) Cancel",
  review: "$(diff) Review Change",
  apply: "$(check) Apply Change",
  discard: "$(discard) Discard Change",
  runTask: "$(play) Run Task",
  followUp: "$(reply) Follow Up",
  undo: "$(history) Undo Change",
  showRuns: "$(list-tree) Show Runs",
  ask: "$(comment) Ask",
  runGate: "$(beaker) Run Gate",
  chooseModels: "$(layers) Choose Models",
  showReport: "$(graph) Show Report",
  showMemory: "$(database) Show Routing Memory",
  restart: "$(refresh) Restart Server",
  showLog: "$(output) Show Log",
};
type Action = keyof typeof LABELS;

/** The status bar's menu: what makes sense now, the likeliest first. */
export async function showActions(
  state: ServerState,
  status: Status | undefined,
  runs: RunView[],
  question: Question | undefined,
): Promise<void> {
  if (state === "untrusted") return vscode.commands.executeCommand("workbench.trust.manage");
  const answers = (question?.choices ?? []).map((choice) => ({
    label: withoutIcons(choice),
    act: () => question?.answer(choice),
  }));
  const actions = actionsFor(status, runs).map((action) => ({
    label: LABELS[action],
    act: () => vscode.commands.executeCommand(`cascade.editor.${action}`),
  }));
  const chosen = await vscode.window.showQuickPick([...answers, ...actions], {
    title: question?.text ?? "Cascade",
  });
  await chosen?.act();
}

function actionsFor(status: Status | undefined, runs: RunView[]): Action[] {
  if (!status) return ["restart", "showLog"];
  const possible = (...wanted: (Action & RunView["actions"][number])[]) =>
    wanted.filter((action) => runs.some(({ actions }) => actions.includes(action)));
  if (isRunning(status)) {
    const canEscalate =
      status.lane === "primary" && status.mode === "cascade" && !status.route.at(-1)?.verdict;
    return [...(canEscalate ? (["escalate"] as const) : []), "cancel", "showRuns", "showLog"];
  }
  const first: Action[] = status.pending
    ? ["review", ...possible("apply", "discard", "followUp"), "runTask"]
    : ["runTask", ...possible("followUp")];
  return [
    ...first,
    ...possible("undo"),
    "showRuns",
    "ask",
    "runGate",
    "chooseModels",
    "showReport",
    "showMemory",
    "showLog",
  ];
}
