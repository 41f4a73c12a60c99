import * as vscode from "vscode";
import type { Named } from "../runs";
import { withoutLinks } from "./text";

const SET_KEY = { "Set API Key": "cascade.editor.setKey" };
const CHOOSE_MODELS = { "Choose Models": "cascade.editor.chooseModels" };
export const OPEN_CONFIG = { "Open cascade.toml": "cascade.editor.openConfig" };
export const SHOW_LOG = { "Show Log": "cascade.editor.showLog" };
const RUN_TASK = { "Run Task": "cascade.editor.runTask" };
const SHOW_RUNS = { "Show Runs": "cascade.editor.showRuns" };
/** By the error's code. The server's hints speak of files and variables; these commands do the same. */
const FIXES: Record<string, Record<string, string>> = {
  key_missing: SET_KEY,
  key_malformed: SET_KEY,
  key_rejected: SET_KEY,
  no_model: CHOOSE_MODELS,
  unknown_model: CHOOSE_MODELS,
  unknown_provider: CHOOSE_MODELS,
  model: CHOOSE_MODELS,
  unreachable: CHOOSE_MODELS,
  timeout: CHOOSE_MODELS,
  config: OPEN_CONFIG,
  config_exists: OPEN_CONFIG,
  check: OPEN_CONFIG,
  unknown_kind: OPEN_CONFIG,
  unknown_option: OPEN_CONFIG,
  needs_network: OPEN_CONFIG,
  no_checks: { "Set Up This Workspace": "cascade.editor.setUp" },
  no_run: RUN_TASK,
  busy: { Cancel: "cascade.editor.cancel", ...SHOW_RUNS },
  already_applied: SHOW_RUNS,
  needs_force: SHOW_RUNS,
  no_change: SHOW_RUNS,
  superseded: SHOW_RUNS,
  turned_down: SHOW_RUNS,
  unsaved_edits: { "Save All": "workbench.action.files.saveAll" },
};

export function fixesFor(code: string | null | undefined): Record<string, string> {
  return FIXES[code ?? ""] ?? {};
}

export function showRun(named: Named) {
  return { "Show Run": () => vscode.commands.executeCommand("cascade.editor.showRuns", named) };
}

export class Untrusted extends Error {
  constructor() {
    super("Cascade runs this workspace's own commands, so it starts nothing until you trust the workspace.");
  }
}

export async function notify<Choice extends string>(
  level: "info" | "warning" | "error",
  text: string,
  ...choices: Choice[]
): Promise<Choice | undefined> {
  const { showInformationMessage, showWarningMessage, showErrorMessage } = vscode.window;
  const show = { info: showInformationMessage, warning: showWarningMessage, error: showErrorMessage }[level];
  return show(withoutLinks(text), ...choices);
}

/** A notice whose buttons run commands, given by their ids or as functions. It does not wait for the user. */
export function offer(
  level: "info" | "warning" | "error",
  text: string,
  commands: Record<string, string | (() => unknown)>,
): void {
  void notify(level, text, ...Object.keys(commands)).then((chosen) => {
    const action = chosen && commands[chosen];
    if (!action) return undefined;
    return typeof action === "string" ? vscode.commands.executeCommand(action) : reportFailure(action);
  });
}

export async function confirm(question: string, yes: string): Promise<boolean> {
  return (await choose(question, yes)) === yes;
}

export async function choose(question: string, ...answers: string[]): Promise<string | undefined> {
  return vscode.window.showWarningMessage(withoutLinks(question), { modal: true }, ...answers);
}

/** The one place where an error becomes a message. */
export async function reportFailure(action: () => unknown): Promise<unknown> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof Untrusted) {
      offer("warning", error.message, { "Manage Workspace Trust": "workbench.trust.manage" });
    } else if (!(error instanceof vscode.CancellationError)) {
      const problem = error instanceof Error ? error.message : String(error);
      const code = (error as { data?: { code?: string } } | undefined)?.data?.code;
      offer("error", `Cascade: ${problem}`, { ...fixesFor(code), ...SHOW_LOG });
    }
    return undefined;
  }
}
