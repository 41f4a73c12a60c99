import * as vscode from "vscode";
import type { Folders } from "../folders";
import type { ChangedFile } from "../protocol";
import type { Server } from "../server/server";
import { notify } from "./notices";

const SCHEME = "cascade-review";

export interface Reviewed {
  folder: vscode.WorkspaceFolder;
  run: string;
  title: string;
  files: ChangedFile[];
}

/** Shows a run's change in VS Code's own diff view. */
export class Review implements vscode.Disposable {
  private reviews: Reviewed[] = [];
  private readonly texts = new Map<string, string>();
  private readonly subscriptions: vscode.Disposable[];

  constructor(
    private readonly server: Server,
    private readonly folders: Folders,
  ) {
    const showButtons = () =>
      vscode.commands.executeCommand("setContext", "cascade.reviewing", !!this.inFront());
    this.subscriptions = [
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
      }),
      vscode.window.tabGroups.onDidChangeTabs(showButtons),
      vscode.window.tabGroups.onDidChangeTabGroups(showButtons),
    ];
  }

  /** The change that Apply and Discard mean: the one on screen, else the one that waits, else the latest. */
  async meant(folder: vscode.WorkspaceFolder): Promise<Reviewed> {
    return this.inFront() ?? this.fetch(folder, this.folders.status(folder)?.pending);
  }

  async open(folder: vscode.WorkspaceFolder, run = this.folders.status(folder)?.pending): Promise<Reviewed> {
    const review = await this.fetch(folder, run);
    const [first, ...others] = review.files;
    if (!first) {
      void notify("info", `Cascade: run ${review.run} left no change to review.`);
      return review;
    }
    for (const earlier of this.reviews.filter((other) => other.folder === folder)) await this.close(earlier);
    this.reviews.push(review);
    const sides = (file: ChangedFile) =>
      (["before", "after"] as const).map((side) => this.hold(review, file, side));
    if (others.length === 0) {
      await vscode.commands.executeCommand("vscode.diff", ...sides(first), review.title, { preview: false });
    } else {
      // A missing side marks the file as added or deleted.
      const rows = review.files.map((file) => {
        const [before, after] = sides(file);
        return [
          vscode.Uri.parse(file.uri),
          file.before === null ? undefined : before,
          file.after === null ? undefined : after,
        ];
      });
      await vscode.commands.executeCommand("vscode.changes", review.title, rows);
    }
    return review;
  }

  async close({ title }: Reviewed): Promise<void> {
    this.reviews = this.reviews.filter((review) => review.title !== title);
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    await vscode.window.tabGroups.close(tabs.filter((tab) => tab.label.startsWith(title)));
    if (this.reviews.length === 0) this.texts.clear();
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private async fetch(folder: vscode.WorkspaceFolder, run: string | null | undefined): Promise<Reviewed> {
    const { id, outcome, files } = await this.server.execute("cascade.show", folder, run ? { run } : {});
    const where = vscode.workspace.workspaceFolders?.length === 1 ? "" : ` in ${folder.name}`;
    const what = files.length === 1 ? `: ${files[0]?.path ?? ""}` : "";
    return { folder, run: id, files, title: `Cascade ${id}${where} (${outcome})${what}` };
  }

  /** By its label: the API does not say what the tab of a diff of several files holds. */
  private inFront(): Reviewed | undefined {
    const label = vscode.window.tabGroups.activeTabGroup.activeTab?.label;
    return this.reviews.find((review) => label?.startsWith(review.title));
  }

  private hold(review: Reviewed, file: ChangedFile, side: "before" | "after"): vscode.Uri {
    const uri = vscode.Uri.parse(file.uri).with({ scheme: SCHEME, query: `${review.run}-${side}` });
    this.texts.set(uri.toString(), file[side] ?? "");
    return uri;
  }
}
