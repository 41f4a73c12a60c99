import * as vscode from "vscode";
import type { RunView } from "../protocol";
import { altersTests, fileIn, nameOf, type Named, type Runs, unapplied } from "../runs";
import type { Server } from "../server/server";
import { choose, confirm, offer, showRun } from "../views/notices";
import type { Review } from "../views/review";
import { withoutIcons } from "../views/text";

const WITH_TESTS = "Apply with the Test Changes";
const WITHOUT_TESTS = "Apply without Them";

/** The commands that write a run's change, or turn it down. */
export class Changes {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly review: Review,
  ) {}

  async apply(named: Named): Promise<void> {
    const run = this.current(named);
    const files = unapplied(run);
    const others = files.filter((path) => !altersTests(run, path));
    // A test's id need not name its file, so a first apply asks whenever any test is altered.
    if (others.length === files.length && (run.test_edits.length === 0 || run.applied))
      return this.write(named, {});
    const question = `${nameOf(run)} alters or removes existing tests: ${run.test_edits.slice(0, 10).join(", ")}.`;
    const canPart = others.length > 0 && others.length < files.length;
    const answer = await choose(question, WITH_TESTS, ...(canPart ? [WITHOUT_TESTS] : []));
    if (answer) await this.write(named, answer === WITH_TESTS ? {} : { files: others });
  }

  async applySome(named: Named): Promise<void> {
    const run = this.current(named);
    const items = unapplied(run).map((path) => ({
      label: withoutIcons(path),
      description: altersTests(run, path) ? "alters existing tests" : "",
      picked: !altersTests(run, path),
      path,
    }));
    const chosen = await vscode.window.showQuickPick(items, {
      title: `Cascade: Apply Some Files of ${nameOf(run)}`,
      placeHolder: "A part of a change is checked again first",
      canPickMany: true,
    });
    if (chosen?.length) await this.write(named, { files: chosen.map(({ path }) => path) });
  }

  async force(named: Named): Promise<void> {
    const run = this.current(named);
    const attempt = run.attempts[(named.attempt ?? 0) - 1];
    if (!attempt) return;
    const question = `This attempt at ${nameOf(run)} is not the verified one (${attempt.reason}). Apply it anyway?`;
    if (await confirm(question, "Apply Anyway"))
      await this.write(named, { attempt: named.attempt, force: true });
  }

  async discard(named: Named): Promise<void> {
    await this.server.execute("cascade.discard", named.folder, { run: named.run });
    await this.review.close(named);
  }

  async undo(named: Named): Promise<void> {
    const run = this.current(named);
    const { obstacle } = await this.server.execute("cascade.undo", named.folder, { run: named.run });
    if (!obstacle) tellWritten(named, `undid ${nameOf(run)}`, run.changed);
  }

  private async write(
    named: Named,
    how: { files?: string[]; attempt?: number; force?: boolean },
  ): Promise<void> {
    const { folder } = named;
    const { conflicts, obstacle, changed } = await this.server.execute("cascade.apply", folder, {
      run: named.run,
      ...how,
    });
    const run = this.current(named);
    if (conflicts.length > 0 && obstacle && !how.force) {
      offer("warning", `Cascade: ${nameOf(run)} is not applied. ${obstacle}`, {
        // By the time that this is clicked, the user may have turned the change down.
        "Apply Anyway": () =>
          this.current(named).state === run.state
            ? this.write(named, { ...how, force: true })
            : showRun(named)["Show Run"](),
      });
    } else if (conflicts.length > 0) {
      const problem = `your newer edits to ${conflicts.join(", ")} conflict with ${nameOf(run)}`;
      offer(
        "warning",
        `Cascade: ${problem}, so nothing was written. Take them back, or run the task again.`,
        showRun(named),
      );
    } else if (!obstacle) {
      await this.review.close(named);
      const written = how.files ?? changed;
      // With a changed file in front, the editor's own Undo takes the change back.
      const edited = run.offered.find(({ path, kind }) => kind !== "deleted" && written.includes(path));
      if (edited) await vscode.window.showTextDocument(fileIn(folder, edited.path));
      tellWritten(named, `applied ${nameOf(run)}`, written);
    }
  }

  private current(named: Named): RunView {
    const run = this.runs.find(named);
    if (!run) throw new Error(`${named.run} is no longer among the latest runs.`);
    return run;
  }
}

/** A file that held unsaved work is edited but not saved, and the checks see only what is saved. */
export function tellWritten(named: Named, news: string, paths: string[]): void {
  const unsaved = paths.flatMap((path) => {
    const uri = fileIn(named.folder, path).toString();
    const document = vscode.workspace.textDocuments.find((open) => open.uri.toString() === uri);
    return document?.isDirty ? { path, document } : [];
  });
  if (unsaved.length === 0) {
    offer("info", `Cascade: ${news}.`, showRun(named));
    return;
  }
  const names = unsaved.map(({ path }) => path).join(", ");
  offer("warning", `Cascade: ${news}. ${names} held unsaved work of yours, and is not saved.`, {
    Save: () => Promise.all(unsaved.map(({ document }) => document.save())),
    ...showRun(named),
  });
}
