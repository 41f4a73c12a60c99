import * as vscode from "vscode";
import { isRunning, type Status } from "./protocol";
import type { Server } from "./server/server";

/** The latest status of each workspace folder, and which folder a command is meant for. */
export class Folders implements vscode.Disposable {
  private readonly statuses = new Map<string, Status>();
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly subscriptions: { dispose(): unknown }[];
  readonly onChange = this.changed.event;

  constructor(server: Server) {
    this.subscriptions = [
      this.changed,
      server.onStatus((status) => {
        this.receive(status);
      }),
      server.onState((state) => {
        if (state !== "running") this.statuses.clear();
        void vscode.commands.executeCommand("setContext", "cascade.server", state);
        this.announce();
      }),
      vscode.window.onDidChangeActiveTextEditor(() => {
        this.announce();
      }),
    ];
  }

  status(folder: vscode.WorkspaceFolder | undefined): Status | undefined {
    return folder && this.statuses.get(folder.uri.toString());
  }

  running(): vscode.WorkspaceFolder | undefined {
    return candidates().find((folder) => isRunning(this.status(folder)));
  }

  /** What the status bar shows: a run that is spending money comes before the folder being edited. */
  shown(): Status | undefined {
    return this.status(this.running() ?? candidates()[0]);
  }

  async choose(): Promise<vscode.WorkspaceFolder | undefined> {
    const all = vscode.workspace.workspaceFolders ?? [];
    if (all.length === 0) throw new Error("Open a folder first.");
    return activeFolder() ?? (all.length === 1 ? all[0] : vscode.window.showWorkspaceFolderPick());
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private receive(status: Status): void {
    const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(status.workspace));
    if (!folder) return;
    this.statuses.set(folder.uri.toString(), status);
    this.announce();
  }

  private announce(): void {
    void vscode.commands.executeCommand("setContext", "cascade.running", this.running() !== undefined);
    this.changed.fire();
  }
}

/** Every folder, the one being edited first. */
function candidates(): vscode.WorkspaceFolder[] {
  const active = activeFolder();
  return [...(active ? [active] : []), ...(vscode.workspace.workspaceFolders ?? [])];
}

function activeFolder(): vscode.WorkspaceFolder | undefined {
  // Each side of a diff under review has its file's path under another scheme.
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri && vscode.workspace.getWorkspaceFolder(uri.with({ scheme: "file", query: "" }));
}
