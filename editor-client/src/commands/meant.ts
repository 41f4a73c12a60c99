import * as vscode from "vscode";
import type { Folders } from "../folders";
import type { Action, RunView } from "../protocol";
import type { Named, Runs } from "../runs";
import type { Server } from "../server/server";
import { offer } from "../views/notices";
import { isOffered, type Review } from "../views/review";
import { stateOf } from "../views/run-rows";
import { withoutIcons } from "../views/text";
import type { Tree } from "../views/tree";

type Purpose = Action | "review";
const NOTHING: Partial<Record<Purpose, string>> = {
  apply: "no change awaits review",
  discard: "no change awaits review",
  undo: "no change of Cascade's is in your files",
  reject: "there is no change to reject",
  review: "there is no change to review",
};

/** Which run a command means. A button names its own; the palette never takes an older one without asking. */
export class Meant {
  constructor(
    private readonly server: Server,
    private readonly folders: Folders,
    private readonly runs: Runs,
    private readonly review: Review,
    private readonly tree: Tree,
  ) {}

  named(given: unknown): Named | undefined {
    const isNamed = typeof given === "object" && given !== null && "run" in given && "folder" in given;
    return isNamed ? (given as Named) : this.tree.row(given)?.named;
  }

  async run(purpose: Purpose, given: unknown): Promise<Named | undefined> {
    const named = this.named(given);
    if (named) return named;
    const shown = purpose === "review" ? undefined : this.review.inFront();
    const folder = shown?.folder ?? (await this.folders.choose());
    if (!folder) return undefined;
    await this.server.execute("cascade.runs", folder);
    const all = this.runs.of(folder);
    const fitting = all.filter((run) => fits(run, purpose));
    const onScreen = fitting.find(({ id }) => id === shown?.run);
    if (onScreen && (!["apply", "discard"].includes(purpose) || isOffered(onScreen, shown?.attempt)))
      return shown;
    if (fitting.length === 0) {
      const why = this.folders.status(folder)?.busy
        ? "wait for the task to end, or cancel it"
        : NOTHING[purpose];
      offer("info", `Cascade: ${why ?? "there is no run to do that with"}.`, {
        "Show Runs": "cascade.editor.showRuns",
      });
      return undefined;
    }
    const latest = all.find(({ outcome }) => outcome !== "answered") ?? all[0];
    const pending = fitting.find(({ id }) => id === this.folders.status(folder)?.pending);
    const isStranded = latest?.offered.length === 0 && ["apply", "discard", "review"].includes(purpose);
    const likely = (isStranded ? pending : undefined) ?? fitting.find((run) => run === latest);
    const run = (shown ? undefined : likely) ?? (await pick(fitting));
    return run && { folder, run: run.id };
  }
}

function fits(run: RunView, purpose: Purpose): boolean {
  return purpose === "review"
    ? run.attempts.some(({ files }) => files.length > 0)
    : run.actions.includes(purpose);
}

async function pick(runs: RunView[]): Promise<RunView | undefined> {
  const items = runs.map((run) => ({
    label: withoutIcons(run.title),
    description: `${stateOf(run)[0]} · ${run.id}`,
    detail: withoutIcons(run.changed.join(", ")),
    run,
  }));
  return (await vscode.window.showQuickPick(items, { title: "Cascade: Which Run?" }))?.run;
}
