import * as vscode from "vscode";
import type { Server } from "../server/server";
import { offer } from "../views/notices";
import type { SideBar } from "../views/side-bar";

export async function runGate(server: Server, folder: vscode.WorkspaceFolder): Promise<void> {
  const progress = { location: vscode.ProgressLocation.Window, title: "Cascade: running the gate" };
  const { verdict, checks } = await vscode.window.withProgress(progress, () =>
    server.execute("cascade.gate", folder),
  );
  const results = checks.map(
    ({ name, status, summary }) => `${name}: ${summary || status.replace("_", " ")}`,
  );
  const text = `Cascade: gate ${verdict}. ${results.join("; ")}`;
  if (verdict === "passed") offer("info", text, {});
  else offer("warning", text, { "Show Problems": "workbench.actions.view.problems" });
}

export async function verify(
  server: Server,
  sideBar: SideBar,
  folder: vscode.WorkspaceFolder,
): Promise<void> {
  const isUnsaved = ({ isDirty, uri }: vscode.TextDocument) =>
    isDirty && vscode.workspace.getWorkspaceFolder(uri) === folder;
  const unsaved = vscode.workspace.textDocuments.some(isUnsaved)
    ? " Unsaved files are not part of this."
    : "";
  const result = await server.execute("cascade.verify", folder);
  sideBar.showVerification(folder, result);
  offer(
    result.verdict === "passed" && !unsaved ? "info" : "warning",
    `Cascade: the working tree. ${result.headline}.${unsaved}`,
    {
      "Show Details": "cascade.editor.showRuns",
    },
  );
}
