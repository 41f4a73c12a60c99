import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { fixesFor, offer, reportFailure, SHOW_LOG, showRun } from "../views/notices";
import type { Questions } from "../views/question";
import type { Launch } from "./locate";

type Notice = lsp.ShowMessageParams & Partial<Record<"workspace" | "run" | "code", string | null>>;

/** A language client that leaves progress to our status bar, and shows the server's words as plain text. */
export function makeClient(
  launch: Launch,
  keys: Record<string, string>,
  questions: Questions,
  log: vscode.LogOutputChannel,
  send: (client: lsp.LanguageClient, command: string, args: unknown[]) => Promise<unknown>,
) {
  const options = { env: { ...process.env, ...keys }, windowsHide: true };
  const client: lsp.LanguageClient = new lsp.LanguageClient(
    "cascade",
    "Cascade",
    { ...launch, options },
    {
      documentSelector: [{ scheme: "file" }],
      outputChannel: log,
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      initializationOptions: { trusted: true, review: true, notices: true },
      middleware: {
        // Code actions run the server's commands by this road.
        executeCommand: (command, args) => reportFailure(() => send(client, command, args)),
        handleWorkDoneProgress: (token, progress, next) => {
          if (progress.kind === "end") next(token, progress);
        },
        workspace: {
          configuration: ({ items }) => items.map(({ scopeUri }) => chosenSettings(scopeUri)),
          handleApplyEdit: applyAndSave,
        },
      },
    },
  );
  const show = ({ type, message, workspace, run, code }: Notice) => {
    const folder = workspace && vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(workspace));
    // A notice with a button is shown whole, and one without is cut to a line.
    const buttons = { ...(folder && run ? showRun({ folder, run }) : {}), ...fixesFor(code) };
    offer(level(type), message, Object.keys(buttons).length > 0 ? buttons : SHOW_LOG);
  };
  client.onNotification("cascade/notice", show);
  client.onNotification(lsp.ShowMessageNotification.type, show);
  client.onRequest(lsp.ShowMessageRequest.type, async ({ message, actions = [] }) => {
    const chosen = await questions.ask(
      message,
      actions.map(({ title }) => title),
    );
    return actions.find(({ title }) => title === chosen) ?? null;
  });
  return client;
}

const SETTINGS = ["primary", "escalation", "mode", "primaryAttempts", "adaptive", "gateOnSave", "apply"];

/** Only what the user has filled in: an empty setting must not hide the value in cascade.toml. */
function chosenSettings(scope: string | undefined): Record<string, unknown> {
  const settings = vscode.workspace.getConfiguration("cascade", scope ? vscode.Uri.parse(scope) : null);
  const values = SETTINGS.map((key) => [key, settings.get(key)] as const);
  // These come with the repository, so the server does not let them bypass the user's confirmation.
  const fromWorkspace = SETTINGS.filter((key) => {
    const layers = settings.inspect(key);
    return layers?.workspaceValue !== undefined || layers?.workspaceFolderValue !== undefined;
  });
  return {
    ...Object.fromEntries(values.filter(([, value]) => value != null && value !== "")),
    fromWorkspace,
  };
}

/**
 * VS Code creates and deletes files on disk but only edits buffers, which would leave half a change on disk.
 * So the edited files are saved, except those that held unsaved work: saving that is the user's decision.
 */
const applyAndSave: lsp.WorkspaceMiddleware["handleApplyEdit"] = async (params, next) => {
  const dirty = () => vscode.workspace.textDocuments.filter((document) => document.isDirty);
  const unsaved = new Set(dirty());
  const result = await next(params, new vscode.CancellationTokenSource().token);
  const edits = (params.edit.documentChanges ?? []).filter((change) => lsp.TextDocumentEdit.is(change));
  const uris = [
    ...edits.map(({ textDocument }) => textDocument.uri),
    ...Object.keys(params.edit.changes ?? {}),
  ];
  const edited = new Set(uris.map((uri) => vscode.Uri.parse(uri).toString()));
  const ours = dirty().filter((document) => !unsaved.has(document) && edited.has(document.uri.toString()));
  await Promise.allSettled(ours.map((document) => document.save()));
  return result;
};

function level(type: lsp.MessageType) {
  return type === lsp.MessageType.Error ? "error" : type === lsp.MessageType.Warning ? "warning" : "info";
}
