import * as vscode from "vscode";
import type { Server } from "../server/server";
import { confirm, notify, offer } from "../views/notices";
import { withoutIcons } from "../views/text";

export async function showMemory(server: Server, folder: vscode.WorkspaceFolder): Promise<void> {
  const classes = await remembered(server, folder);
  if (classes.length === 0) return;
  const options = { title: "Cascade: Routing Memory", placeHolder: "Choose a class of task to forget it" };
  const chosen = await vscode.window.showQuickPick(classes, options);
  if (chosen) await forget(server, folder, chosen.taskClass, chosen.reason);
}

export async function resetMemory(server: Server, folder: vscode.WorkspaceFolder): Promise<void> {
  if ((await remembered(server, folder)).length > 0) await forget(server, folder);
}

async function remembered(server: Server, folder: vscode.WorkspaceFolder) {
  const { classes } = await server.execute("cascade.memory", folder);
  if (classes.length === 0)
    void notify("info", "Cascade: the routing memory is empty, so the primary tries first.");
  return classes.map((entry) => ({
    label: `$(${entry.skip ? "debug-step-over" : "play"}) ${withoutIcons(entry.task_class)}`,
    description: withoutIcons(`${entry.model} ${entry.skip ? "is skipped" : "tries first"}`),
    // The line is cut to the window's width, so the cause, which the server gives in brackets, goes first.
    detail: withoutIcons(entry.reason.replace(/^(.*?)\S+ (passed \d.*) \((.*)\)$/, "$1$3; $2")),
    reason: entry.reason,
    taskClass: entry.task_class,
  }));
}

async function forget(
  server: Server,
  folder: vscode.WorkspaceFolder,
  taskClass?: string,
  reason?: string,
): Promise<void> {
  const question = `Forget how the primary has done on ${taskClass ?? "every class of task"} in ${folder.name}?`;
  if (
    !(await confirm(`${reason ? `${reason}.\n\n` : ""}${question} The report keeps its history.`, "Forget"))
  )
    return;
  const { warning } = await server.execute("cascade.resetMemory", folder, { class: taskClass });
  if (warning) offer("warning", `Cascade: ${warning}`, { "Forget All": () => forget(server, folder) });
  else void notify("info", "Cascade: forgotten. The primary tries first again.");
}
