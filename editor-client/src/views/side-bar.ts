import * as vscode from "vscode";
import type { Folders } from "../folders";
import { isRunning, type Verification } from "../protocol";
import type { Named, Runs } from "../runs";
import type { Questions } from "./question";
import { questionRow, runRow, verificationRow } from "./run-rows";
import { count } from "./text";
import { type Row, Tree } from "./tree";

/** The Runs view. It is drawn from the server's state alone, each time that changes. */
export class SideBar implements vscode.Disposable {
  readonly tree = new Tree("cascade.runs");
  /** A verification is no run. It is shown until the next save, which outdates it. */
  private readonly verifications = new Map<string, Verification>();
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly folders: Folders,
    private readonly runs: Runs,
    private readonly questions: Questions,
  ) {
    const draw = () => {
      this.draw();
    };
    this.subscription = vscode.Disposable.from(
      this.tree,
      runs.onChange(draw),
      folders.onChange(draw),
      questions.onChange(draw),
      vscode.workspace.onDidSaveTextDocument(() => {
        this.verifications.clear();
        draw();
      }),
    );
  }

  showVerification(folder: vscode.WorkspaceFolder, result: Verification): void {
    this.verifications.set(folder.uri.toString(), result);
    this.draw();
  }

  reveal(named?: Named): Promise<void> {
    return this.tree.reveal(
      ({ named: its }) =>
        !!its && its.run === named?.run && its.folder.index === named.folder.index && !its.attempt,
    );
  }

  dispose(): void {
    this.subscription.dispose();
  }

  private draw(): void {
    const all = vscode.workspace.workspaceFolders ?? [];
    const groups = all
      .map((folder) => ({
        key: folder.uri.toString(),
        label: folder.name,
        icon: "root-folder",
        open: true,
        children: this.rows(folder),
      }))
      .filter(({ children }) => children.length > 0);
    this.tree.draw(all.length === 1 ? (groups[0]?.children ?? []) : groups);
    const waiting = all.flatMap((folder) => this.runs.of(folder)).filter(({ state }) => state === "waiting");
    const value = waiting.length + Number(!!this.questions.open);
    this.tree.view.badge = { value, tooltip: `${count(value, "decision")} for you` };
  }

  private rows(folder: vscode.WorkspaceFolder): Row[] {
    const status = this.folders.status(folder);
    const asked = isRunning(status) ? this.questions.open : undefined;
    const runs = this.runs.of(folder);
    const rows = runs.map((run, index) =>
      runRow(folder, run, index === 0, run.doing === null ? undefined : asked),
    );
    const verification = this.verifications.get(folder.uri.toString());
    if (verification) rows.unshift(verificationRow(folder, verification));
    if (!isRunning(status) || runs.some(({ doing }) => doing !== null)) return rows;
    // A task has no record until it is set up, and a second check is no run. Both can be cancelled.
    const work = { key: "work", label: status?.message ?? "", icon: "loading~spin", buttons: ["cancel"] };
    return [{ ...work, named: { folder, run: "" } }, ...(asked ? [questionRow(asked)] : []), ...rows];
  }
}
