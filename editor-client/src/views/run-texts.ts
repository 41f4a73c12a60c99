import * as vscode from "vscode";
import type { Results } from "../protocol";
import { fileIn, type Named, type Runs } from "../runs";
import type { Server } from "../server/server";

const SCHEME = "cascade-review";
type Part = "before" | "after" | "test" | "message";

/** The address says all that is needed to fetch the text again, so a tab outlasts a reload. */
export function textUri({ folder, run, attempt }: Required<Named>, part: Part, path: string): vscode.Uri {
  const query = JSON.stringify([folder.uri.toString(), run, attempt, part, path]);
  return fileIn(folder, path).with({ scheme: SCHEME, query });
}

function parsed(uri: vscode.Uri) {
  if (uri.scheme !== SCHEME) return undefined;
  const [root, run, attempt, part, path] = JSON.parse(uri.query) as [string, string, number, Part, string];
  const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(root));
  return folder && { folder, run, attempt, part, path };
}

/** Read-only documents from a run's record: both sides of a file, the challenger's test, a model's words. */
export class RunTexts implements vscode.Disposable {
  /** The files of one diff are asked for together, and one request serves them all. */
  private readonly fetching = new Map<string, Promise<Results["cascade.show"]>>();
  private readonly unreached = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    borderWidth: "0 0 0 3px",
    borderStyle: "solid",
    borderColor: new vscode.ThemeColor("editorWarning.foreground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.warningForeground"),
    after: {
      contentText: "no test ran this line",
      color: new vscode.ThemeColor("editorWarning.foreground"),
      fontStyle: "italic",
      margin: "0 0 0 2em",
    },
  });
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
  ) {
    const mark = () => {
      this.markUnreached();
    };
    this.subscription = vscode.Disposable.from(
      this.unreached,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        provideTextDocumentContent: (uri) => this.text(uri),
      }),
      vscode.window.onDidChangeVisibleTextEditors(mark),
      runs.onChange(mark),
    );
  }

  dispose(): void {
    this.subscription.dispose();
  }

  private async text(uri: vscode.Uri): Promise<string | undefined> {
    const wanted = parsed(uri);
    if (!wanted) return undefined;
    const { folder, run, attempt, part, path } = wanted;
    const key = JSON.stringify([folder.index, run, attempt]);
    const request =
      this.fetching.get(key) ??
      this.server.execute("cascade.show", folder, { run, attempt }).finally(() => this.fetching.delete(key));
    this.fetching.set(key, request);
    const { attempts, files } = await request;
    if (part === "message") return attempts[attempt - 1]?.message;
    if (part === "test") return attempts[attempt - 1]?.challenge?.test?.content;
    return files.find((file) => file.path === path)?.[part] ?? "";
  }

  private markUnreached(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const shown = parsed(editor.document.uri);
      if (shown?.part !== "after") continue;
      const lines = this.runs.find(shown)?.attempts[shown.attempt - 1]?.unreached_lines[shown.path] ?? [];
      editor.setDecorations(
        this.unreached,
        lines.map((line) => new vscode.Range(line - 1, 0, line - 1, 0)),
      );
    }
  }
}
