import * as vscode from "vscode";
import { nameOf, type Named, type Runs } from "../runs";
import type { Server } from "../server/server";
import { type Draft, type Request, withoutFile } from "../views/draft";
import { confirm } from "../views/notices";
import { withoutIcons, withoutLinks } from "../views/text";

const SEVERAL_LINES = {
  iconPath: new vscode.ThemeIcon("edit"),
  tooltip: "Write Several Lines, or Add Files",
};
const NO_CONTEXT = { iconPath: new vscode.ThemeIcon("close"), tooltip: "Leave the Open File Out" };

/** The commands that start a run. */
export class Tasks {
  /** What was typed for a task that the server refused, so that it need not be typed again. */
  private refused = "";

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly draft: Draft,
  ) {}

  run(folder: vscode.WorkspaceFolder): Promise<void> {
    return this.prompt(request(folder, "Run Task"), "Fix the failing tests");
  }

  write(folder: vscode.WorkspaceFolder): Promise<void> {
    return this.draft.open(this.draft.request ?? request(folder, "Run Task"), "");
  }

  ask(folder: vscode.WorkspaceFolder): Promise<void> {
    return this.prompt({ ...request(folder, "Ask"), command: "cascade.ask" }, "Where is the total rounded?");
  }

  followUp(named: Named): Promise<void> {
    const run = this.runs.find(named);
    const title = `Follow Up on ${run ? nameOf(run) : named.run}`;
    const next = { ...request(named.folder, title), follows: named.run };
    if (run?.outcome === "answered")
      return this.prompt({ ...next, command: "cascade.ask" }, "Another question");
    if (run?.outcome === "question") return this.prompt(next, "Your answer", run.message);
    return this.prompt(next, "Also handle an empty list");
  }

  async again({ folder, run }: Named): Promise<void> {
    await this.server.execute("cascade.run", folder, { again: run });
  }

  async allow(named: Named): Promise<void> {
    const allowEdit = this.runs.find(named)?.protected ?? [];
    if (await confirm(`Let the models change ${allowEdit.join(", ")}, which the checks rely on?`, "Allow"))
      await this.server.execute("cascade.run", named.folder, { again: named.run, allowEdit });
  }

  async reject(named: Named, retry: boolean): Promise<void> {
    const run = this.runs.find(named);
    const name = run ? nameOf(run) : named.run;
    const takenBack = run?.applied ? "Its change is taken out of your files. " : "";
    if (!retry) {
      if (await confirm(`Reject ${name}? ${takenBack}It counts against the model that made it.`, "Reject"))
        await this.server.execute("cascade.reject", named.folder, { run: named.run, retry });
      return;
    }
    const why = await vscode.window.showInputBox({
      title: `Cascade: Reject and Redo ${name}`,
      prompt: `${takenBack}The frontier model is told your reason.`,
      placeHolder: "What is wrong with it?",
      ignoreFocusOut: true,
    });
    if (why !== undefined) await this.server.execute("cascade.reject", named.folder, { run: named.run, why });
  }

  sendDraft(): Promise<void> {
    return this.draft.hand((wanted, words) => this.send(wanted, words));
  }

  async addContext(folder: vscode.WorkspaceFolder, given: vscode.Uri[]): Promise<void> {
    const current = this.draft.request ?? {
      ...request(folder, "Run Task"),
      files: [],
      openFile: undefined,
      selection: undefined,
    };
    const chosen = (given.length > 0 ? given : await pickFiles(folderOf(current))).map(String);
    if (chosen.length > 0)
      await this.draft.open({ ...current, files: [...new Set([...current.files, ...chosen])] }, "");
  }

  async removeContext(uri: string | undefined): Promise<void> {
    if (this.draft.request) await this.draft.update(withoutFile(this.draft.request, uri));
  }

  private async prompt(first: Request, placeholder: string, question?: string): Promise<void> {
    this.server.requireTrust();
    let wanted = first;
    const box = Object.assign(vscode.window.createInputBox(), {
      title: `Cascade: ${wanted.title}`,
      placeholder,
      value: this.refused,
      ignoreFocusOut: true,
    });
    const describe = () => {
      const [file] = wanted.files;
      const name = file && vscode.workspace.asRelativePath(vscode.Uri.parse(file), false);
      const context = name
        ? `With ${wanted.selection ? "the selection in " : ""}${name} as context.`
        : `In ${folderOf(wanted).name}.`;
      box.prompt = withoutLinks(question ?? context);
      box.buttons = name ? [SEVERAL_LINES, NO_CONTEXT] : [SEVERAL_LINES];
    };
    const next = await new Promise<"send" | "write" | undefined>((resolve) => {
      box.onDidAccept(() => {
        resolve("send");
      });
      box.onDidHide(() => {
        resolve(undefined);
      });
      box.onDidTriggerButton((button) => {
        if (button === SEVERAL_LINES) resolve("write");
        else wanted = withoutFile(wanted, wanted.files[0]);
        describe();
      });
      describe();
      box.show();
    });
    const words = box.value;
    box.dispose();
    if (next === "write") return this.draft.open(wanted, words);
    if (!next || !words.trim()) return;
    this.refused = "";
    try {
      await this.send(wanted, words);
    } catch (error) {
      this.refused = words;
      throw error;
    }
  }

  private async send(wanted: Request, task: string): Promise<void> {
    const { command, follows, openFile, selection } = wanted;
    const files = wanted.files.filter((file) => file !== openFile);
    await this.server.execute(command, folderOf(wanted), {
      task,
      continue: follows,
      files,
      openFile,
      selection,
    });
  }
}

function folderOf({ folder }: Request): vscode.WorkspaceFolder {
  const found = vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(folder));
  if (!found) throw new Error("The task's folder is no longer open.");
  return found;
}

/** With the open file, or its selection, as context. */
function request(folder: vscode.WorkspaceFolder, title: string): Request {
  const plain: Request = { command: "cascade.run", title, folder: folder.uri.toString(), files: [] };
  const editor = vscode.window.activeTextEditor;
  if (
    editor?.document.uri.scheme !== "file" ||
    vscode.workspace.getWorkspaceFolder(editor.document.uri) !== folder
  )
    return plain;
  const uri = editor.document.uri.toString();
  if (editor.selection.isEmpty) return { ...plain, files: [uri], openFile: uri };
  const position = ({ line, character }: vscode.Position) => ({ line, character });
  const range = { start: position(editor.selection.start), end: position(editor.selection.end) };
  return { ...plain, files: [uri], selection: { uri, range } };
}

async function pickFiles(folder: vscode.WorkspaceFolder): Promise<vscode.Uri[]> {
  const hidden = "**/{.*,node_modules,__pycache__,venv,target}/**";
  const items = vscode.workspace
    .findFiles(new vscode.RelativePattern(folder, "**"), hidden, 20_000)
    .then((uris) =>
      uris
        .map((uri) => ({ label: withoutIcons(vscode.workspace.asRelativePath(uri, false)), uri }))
        .sort((a, b) => a.label.localeCompare(b.label)),
    );
  const chosen = await vscode.window.showQuickPick(items, { title: "Cascade: Add Files", canPickMany: true });
  return chosen?.map(({ uri }) => uri) ?? [];
}
