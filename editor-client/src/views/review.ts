import * as vscode from "vscode";
import type { ChangedPath, RunView } from "../protocol";
import { fileIn, nameOf, type Named, type Runs } from "../runs";
import { notify } from "./notices";
import { textUri } from "./run-texts";

/** Shows a run's change in VS Code's own diff view. */
export class Review implements vscode.Disposable {
  private readonly subscription: vscode.Disposable;

  constructor(private readonly runs: Runs) {
    const showButtons = () => {
      const named = this.inFront();
      const run = named && runs.find(named);
      const allowed = isOffered(run, named?.attempt) ? ["apply", "discard", "undo", "reapply"] : ["force"];
      const buttons = run?.actions.filter((action) => allowed.includes(action)) ?? [];
      void vscode.commands.executeCommand("setContext", "cascade.reviewing", ` ${buttons.join(" ")} `);
    };
    this.subscription = vscode.Disposable.from(
      vscode.window.tabGroups.onDidChangeTabs(showButtons),
      vscode.window.tabGroups.onDidChangeTabGroups(showButtons),
      runs.onChange(showButtons),
    );
  }

  inFront(): Named | undefined {
    return heldBy(vscode.window.tabGroups.activeTabGroup.activeTab);
  }

  /** By default the change on offer, or else the last one that was tried. `path` picks one of its files. */
  async open(named: Named, { path, preserveFocus }: { path?: string; preserveFocus?: boolean } = {}) {
    const run = this.runs.find(named);
    if (!run) return;
    const tried = run.attempts.findLastIndex(({ files }) => files.length > 0) + 1;
    const attempt = named.attempt ?? (run.offered.length > 0 ? (run.deciding ?? tried) : tried);
    const files = (run.attempts[attempt - 1]?.files ?? []).filter((file) => !path || file.path === path);
    const [first, ...others] = files;
    if (!first) {
      void notify("info", `Cascade: ${nameOf(run)} changed no file.`);
      return;
    }
    const { folder } = named;
    const where = vscode.workspace.workspaceFolders?.length === 1 ? "" : ` in ${folder.name}`;
    const title = `Cascade ${run.id}, attempt ${String(attempt)}${where}: ${others.length ? run.title : first.path}`;
    const sides = (file: ChangedPath) =>
      (["before", "after"] as const).map((side) =>
        textUri({ folder, run: run.id, attempt }, side, file.path),
      );
    if (others.length === 0) {
      await vscode.commands.executeCommand("vscode.diff", ...sides(first), title, {
        preserveFocus,
        preview: !!path || !isOffered(run, attempt),
      });
      return;
    }
    // A missing side marks the file as added or deleted.
    const rows = files.map((file) => {
      const [before, after] = sides(file);
      return [
        fileIn(folder, file.path),
        file.kind === "added" ? undefined : before,
        file.kind === "deleted" ? undefined : after,
      ];
    });
    await vscode.window.tabGroups.close(tabs().filter(({ label }) => label.startsWith(title)));
    await vscode.commands.executeCommand("vscode.changes", title, rows);
  }

  async close({ folder, run }: Named): Promise<void> {
    const isOfTheRun = (held: Named | undefined) => held?.run === run && held.folder.index === folder.index;
    await vscode.window.tabGroups.close(tabs().filter((tab) => isOfTheRun(heldBy(tab))));
  }

  dispose(): void {
    this.subscription.dispose();
  }
}

export function isOffered(run: RunView | undefined, attempt: number | undefined): boolean {
  return !!run && run.offered.length > 0 && run.state !== "failed" && attempt === run.deciding;
}

function tabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

/** By its label: the API does not say what the tab of a diff of several files holds. */
function heldBy(tab: vscode.Tab | undefined): Named | undefined {
  const [, run, attempt, rest] = /^Cascade (r\d+), attempt (\d+)(.*)/.exec(tab?.label ?? "") ?? [];
  const all = vscode.workspace.workspaceFolders ?? [];
  const folders = all.length === 1 ? all : all.filter(({ name }) => rest?.startsWith(` in ${name}: `));
  const [folder, another] = folders;
  return run && folder && !another ? { folder, run, attempt: Number(attempt) } : undefined;
}
