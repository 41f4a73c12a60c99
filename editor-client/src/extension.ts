import * as vscode from "vscode";
import { showActions } from "./commands/actions";
import { Changes } from "./commands/change";
import { runGate, verify } from "./commands/gate";
import { Meant } from "./commands/meant";
import { resetMemory, showMemory } from "./commands/memory";
import { chooseModels } from "./commands/models";
import { announceOutcomes } from "./commands/outcome";
import { setKey, setUp } from "./commands/setup";
import { Tasks } from "./commands/task";
import { Folders } from "./folders";
import type { Action } from "./protocol";
import { fileIn, type Named, Runs } from "./runs";
import { Keys } from "./server/keys";
import { Server } from "./server/server";
import { Draft } from "./views/draft";
import { reportFailure } from "./views/notices";
import { Questions } from "./views/question";
import { ReportPanel } from "./views/report";
import { Review } from "./views/review";
import { RunTexts } from "./views/run-texts";
import { SideBar } from "./views/side-bar";
import { StatusBar } from "./views/status-bar";

let server: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Cascade", { log: true });
  const keys = new Keys(context.secrets);
  const questions = new Questions();
  const cascade = (server = new Server(context, keys, questions, log));
  const folders = new Folders(cascade);
  const runs = new Runs(cascade);
  const review = new Review(runs);
  const report = new ReportPanel(cascade);
  const sideBar = new SideBar(folders, runs, questions);
  const draft = new Draft(context);
  context.subscriptions.push(
    ...[log, cascade, folders, runs, review, report, questions, sideBar, draft],
    new RunTexts(cascade, runs),
    new StatusBar(cascade, folders, questions),
    folders.onChange(() => folders.running() ?? questions.open?.answer(undefined)),
    announceOutcomes(cascade, runs, review),
  );

  const tasks = new Tasks(cascade, runs, draft);
  const changes = new Changes(cascade, runs, review);
  const meant = new Meant(cascade, folders, runs, review, sideBar.tree);
  const inFolder = (action: (folder: vscode.WorkspaceFolder) => Thenable<unknown>) => async () => {
    const folder = await folders.choose();
    return folder && action(folder);
  };
  const onRun =
    (purpose: Action | "review", action: (named: Named) => Promise<unknown>) => async (given: unknown) => {
      const named = await meant.run(purpose, given);
      return named && action(named);
    };
  const whileRunning = (command: "cascade.cancel" | "cascade.escalate") => async (given: unknown) => {
    const folder = meant.named(given)?.folder ?? folders.running();
    return folder && cascade.execute(command, folder);
  };
  const commands: Record<string, (given?: unknown, more?: unknown) => unknown> = {
    runTask: inFolder((folder) => tasks.run(folder)),
    writeTask: inFolder((folder) => tasks.write(folder)),
    sendTask: () => tasks.sendDraft(),
    addContext: (_, chosen) => {
      const uris = [chosen].flat().filter((uri) => uri instanceof vscode.Uri);
      const folder = uris[0] && vscode.workspace.getWorkspaceFolder(uris[0]);
      return folder
        ? tasks.addContext(folder, uris)
        : inFolder((meantFolder) => tasks.addContext(meantFolder, []))();
    },
    removeContext: (row) => tasks.removeContext(draft.tree.row(row)?.key),
    ask: inFolder((folder) => tasks.ask(folder)),
    followUp: onRun("followUp", (named) => tasks.followUp(named)),
    again: onRun("again", (named) => tasks.again(named)),
    allow: onRun("again", (named) => tasks.allow(named)),
    reject: onRun("reject", (named) => tasks.reject(named, false)),
    redo: onRun("reject", (named) => tasks.reject(named, true)),
    answer: (choice) => questions.open?.answer(String(choice)),
    runGate: inFolder((folder) => runGate(cascade, folder)),
    verify: inFolder((folder) => verify(cascade, sideBar, folder)),
    escalate: whileRunning("cascade.escalate"),
    cancel: whileRunning("cascade.cancel"),
    showRuns: (given) => sideBar.reveal(meant.named(given)),
    review: (given, path) =>
      onRun("review", (named) => review.open(named, typeof path === "string" ? { path } : {}))(given),
    apply: onRun("apply", (named) => changes.apply(named)),
    applySome: onRun("apply", (named) => changes.applySome(named)),
    reapply: onRun("reapply", (named) => changes.apply(named)),
    force: onRun("force", (named) => changes.force(named)),
    discard: onRun("discard", (named) => changes.discard(named)),
    undo: onRun("undo", (named) => changes.undo(named)),
    openConfig: inFolder((folder) => vscode.window.showTextDocument(fileIn(folder, "cascade.toml"))),
    chooseModels: inFolder((folder) => chooseModels(cascade, folder)),
    setKey: inFolder((folder) => setKey(cascade, keys, folders, folder)),
    setUp: inFolder((folder) => setUp(cascade, folder)),
    showReport: inFolder((folder) => report.show(folder)),
    showMemory: inFolder((folder) => showMemory(cascade, folder)),
    resetMemory: inFolder((folder) => resetMemory(cascade, folder)),
    actions: () => {
      const status = folders.shown();
      const folder = status && vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(status.workspace));
      return showActions(cascade.state, status, folder ? runs.of(folder) : [], questions.open);
    },
    restart: () => cascade.restart(),
    showLog: () => {
      log.show();
    },
  };
  for (const [name, action] of Object.entries(commands)) {
    // The language client registers the server's own `cascade.*` commands, and fails on an id that is taken.
    const command = vscode.commands.registerCommand(`cascade.editor.${name}`, (given, more) =>
      reportFailure(() => action(given, more)),
    );
    context.subscriptions.push(command);
  }
  cascade.startIfTrusted();
}

export function deactivate(): Promise<void> | undefined {
  return server?.stop();
}
