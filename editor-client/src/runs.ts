import * as vscode from "vscode";
import type { RunView } from "./protocol";
import type { Server } from "./server/server";

/** What a button acts on. It holds a name and no state, so it cannot go out of date. */
export interface Named {
  folder: vscode.WorkspaceFolder;
  run: string;
  attempt?: number;
}

/** Each folder's runs, as the server last sent them. The extension keeps no state of its own about a run. */
export class Runs implements vscode.Disposable {
  private readonly byFolder = new Map<string, RunView[]>();
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly subscription: vscode.Disposable;
  readonly onChange = this.changed.event;

  constructor(server: Server) {
    this.subscription = vscode.Disposable.from(
      this.changed,
      server.onRuns(({ workspace, ids, runs }) => {
        const key = vscode.Uri.parse(workspace).toString();
        const known = [...runs, ...(this.byFolder.get(key) ?? [])];
        this.byFolder.set(
          key,
          ids.flatMap((id) => known.find((run) => run.id === id) ?? []),
        );
        this.changed.fire();
      }),
      server.onState((state) => {
        if (state !== "running") this.byFolder.clear();
        this.changed.fire();
      }),
    );
  }

  /** Newest first. */
  of(folder: vscode.WorkspaceFolder): RunView[] {
    return this.byFolder.get(folder.uri.toString()) ?? [];
  }

  find({ folder, run }: Named): RunView | undefined {
    return this.of(folder).find(({ id }) => id === run);
  }

  dispose(): void {
    this.subscription.dispose();
  }
}

export function nameOf(run: RunView): string {
  return `${run.id} "${run.title}"`;
}

/** The files of its change that are not in the workspace. */
export function unapplied(run: RunView): string[] {
  const isThere = (path: string) => run.applied_paths.includes(path) && !run.missing.includes(path);
  return run.offered.map(({ path }) => path).filter((path) => !isThere(path));
}

export function altersTests(run: RunView, path: string): boolean {
  return run.test_edits.some((test) => test === path || test.startsWith(`${path}::`));
}

export function fileIn(folder: vscode.WorkspaceFolder, path: string): vscode.Uri {
  return vscode.Uri.joinPath(folder.uri, path);
}
