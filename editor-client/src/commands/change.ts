import * as vscode from "vscode";
import type { ChangedFile } from "../protocol";
import type { Server } from "../server/server";
import { offer } from "../views/notices";
import type { Review, Reviewed } from "../views/review";
import { withoutIcons } from "../views/text";

export async function applySome(server: Server, review: Review, change: Reviewed): Promise<void> {
  const chosen = await vscode.window.showQuickPick(
    change.files.map((file) => ({ label: withoutIcons(file.path), picked: true, file })),
    {
      title: "Cascade: Apply Some Files",
      placeHolder: "A part of a change is checked again first",
      canPickMany: true,
    },
  );
  if (chosen?.length)
    await apply(
      server,
      review,
      change,
      chosen.map(({ file }) => file),
    );
}

export async function discard(server: Server, review: Review, change: Reviewed): Promise<void> {
  await server.execute("cascade.discard", change.folder, { run: change.run });
  await review.close(change);
}

export async function apply(
  server: Server,
  review: Review,
  change: Reviewed,
  only?: ChangedFile[],
  force = false,
) {
  const argument = { run: change.run, files: only?.map(({ path }) => path), force };
  const { conflicts, obstacle } = await server.execute("cascade.apply", change.folder, argument);
  if (conflicts.length === 0) {
    await review.close(change);
    // With a changed file in front, the editor's own Undo takes the change back.
    const edited = (only ?? change.files).find(({ after }) => after !== null);
    if (edited) await vscode.window.showTextDocument(vscode.Uri.parse(edited.uri));
  } else if (obstacle && !force) {
    offer("warning", `Cascade: not applied. ${obstacle}`, {
      "Apply Anyway": () => apply(server, review, change, only, true),
    });
  } else {
    const problem = `your newer edits to ${conflicts.join(", ")} conflict with the change`;
    offer(
      "warning",
      `Cascade: ${problem}, so nothing was written. Take them back, or run the task again.`,
      {},
    );
  }
}
