import * as vscode from "vscode";
import { type Row, Tree } from "./tree";

const KEY = "draft";

/** All of a task but its words. */
export interface Request {
  command: "cascade.run" | "cascade.ask";
  title: string;
  folder: string;
  follows?: string;
  files: string[];
  /** Also in `files`. The user did not choose it, so the server leaves it out if no model may read it. */
  openFile?: string;
  selection?: { uri: string; range: Record<"start" | "end", { line: number; character: number }> };
}

export function withoutFile(request: Request, uri: string | undefined): Request {
  return {
    ...request,
    files: request.files.filter((file) => file !== uri),
    openFile: request.openFile === uri ? undefined : request.openFile,
    selection: request.selection?.uri === uri ? undefined : request.selection,
  };
}

/** A task of several lines. Its words are in an editor, and its context files in the Task view. */
export class Draft implements vscode.Disposable {
  readonly tree = new Tree("cascade.task");
  private readonly file: vscode.Uri;
  private readonly subscription: vscode.Disposable;

  constructor(private readonly context: vscode.ExtensionContext) {
    const storage = vscode.Uri.file((context.storageUri ?? context.globalStorageUri).fsPath);
    this.file = vscode.Uri.joinPath(storage, "Cascade Task.md");
    this.subscription = vscode.Disposable.from(
      this.tree,
      vscode.window.tabGroups.onDidChangeTabs(() => {
        this.draw();
      }),
    );
    this.draw();
  }

  /** There is one for as long as its editor is open. */
  get request(): Request | undefined {
    return this.tabs().length > 0 ? this.context.workspaceState.get<Request>(KEY) : undefined;
  }

  /** Words that were never sent stay, below the new ones. */
  async open(request: Request, words: string): Promise<void> {
    await this.update(request);
    await vscode.workspace.fs.stat(this.file).then(undefined, () => this.empty());
    const editor = await vscode.window.showTextDocument(this.file, { preview: false });
    if (words && !editor.document.getText().includes(words))
      await editor.edit((edit) => {
        edit.insert(new vscode.Position(0, 0), `${words}\n`);
      });
    this.draw();
    await this.tree.reveal(({ key }) => key === "send");
  }

  async update(request: Request): Promise<void> {
    await this.context.workspaceState.update(KEY, request);
    this.draw();
  }

  /** Closes the editor, and gives its words to `send`. They are kept if that fails. */
  async hand(send: (request: Request, words: string) => Promise<void>): Promise<void> {
    const request = this.request;
    const document = await vscode.workspace.openTextDocument(this.file);
    const words = document.getText();
    if (!request || !words.trim()) return;
    await document.save();
    await vscode.window.tabGroups.close(this.tabs());
    await this.empty();
    try {
      await send(request, words);
    } catch (error) {
      await this.open(request, words.trimEnd());
      throw error;
    }
  }

  dispose(): void {
    this.subscription.dispose();
  }

  private empty(): Thenable<void> {
    return vscode.workspace.fs.writeFile(this.file, new Uint8Array());
  }

  private tabs(): vscode.Tab[] {
    return vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputText && input.uri.path === this.file.path);
  }

  private draw(): void {
    const request = this.request;
    void vscode.commands.executeCommand("setContext", "cascade.drafting", !!request);
    if (!request) return;
    const files = request.files.map((uri): Row => {
      const file = vscode.Uri.parse(uri);
      const description = request.selection?.uri === uri ? "the selection" : "context";
      const label = vscode.workspace.asRelativePath(file, false);
      return { key: uri, label, description, file, click: ["vscode.open", file], buttons: ["remove"] };
    });
    this.tree.draw([
      {
        key: "send",
        label: "Send",
        description: request.title,
        icon: "play",
        color: "textLink.foreground",
        click: ["cascade.editor.sendTask"],
      },
      ...files,
      { key: "add", label: "Add files…", icon: "add", click: ["cascade.editor.addContext"] },
    ]);
  }
}
