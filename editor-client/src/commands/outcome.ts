import * as vscode from "vscode";
import type { Run } from "../protocol";
import { nameOf, type Runs } from "../runs";
import type { Server } from "../server/server";
import { fixesFor, offer, reportFailure, showRun } from "../views/notices";
import type { Review } from "../views/review";
import { textUri } from "../views/run-texts";
import { tellWritten } from "./change";

/** A diff that opened by itself would hide the file from someone who is typing in it. */
const TYPING_MS = 3000;

/** Says how each run of this window ended. A notice outlives the state that it tells of, so it only leads to the run. */
export function announceOutcomes(server: Server, runs: Runs, review: Review): vscode.Disposable {
  let lastTyped = 0;

  async function announce(folder: vscode.WorkspaceFolder, { id, conflicts }: Run) {
    const named = { folder, run: id };
    const run = runs.find(named);
    if (!run || ["cancelled", "rejected"].includes(run.state)) return;
    const isTyping = Date.now() - lastTyped < TYPING_MS;
    const news = `${nameOf(run)}: ${run.headline}`;
    if (run.applied) {
      tellWritten(named, `applied ${news}`, run.changed);
    } else if (run.state === "waiting") {
      const held =
        conflicts.length > 0 ? `. It is not applied, because of newer edits to ${conflicts.join(", ")}` : "";
      offer(run.outcome === "verified" && !held ? "info" : "warning", `Cascade: ${news}${held}`, {
        Review: () => review.open(named),
        ...showRun(named),
      });
      // A diff of several files always takes the keyboard, and nothing tells whether a terminal has it.
      const keepsKeyboard = run.offered.length === 1 || vscode.window.terminals.length === 0;
      if (!isTyping && keepsKeyboard) await review.open(named, { preserveFocus: true });
    } else if (run.outcome === "answered") {
      const uri = textUri({ ...named, attempt: run.deciding ?? 1 }, "message", `Cascade ${run.id}.md`);
      await vscode.window.showTextDocument(uri, {
        preserveFocus: true,
        viewColumn: vscode.ViewColumn.Beside,
      });
    } else if (run.outcome === "question") {
      offer("warning", `Cascade: ${nameOf(run)} asks: ${run.message}`, {
        Answer: () => vscode.commands.executeCommand("cascade.editor.followUp", named),
        ...showRun(named),
      });
    } else {
      const [first] = run.attempts[(run.deciding ?? 0) - 1]?.failures ?? [];
      const failure = first ? `. ${first.id ?? first.path ?? "A check"}: ${first.message}` : "";
      const fixes = run.outcome === "error" ? fixesFor("model") : {};
      offer("warning", `Cascade: ${news}${failure}`, { ...showRun(named), ...fixes });
    }
  }

  return vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document === vscode.window.activeTextEditor?.document && document.isDirty) lastTyped = Date.now();
    }),
    server.onRunEnded(([folder, run]) => reportFailure(() => announce(folder, run))),
  );
}
