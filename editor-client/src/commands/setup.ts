import * as vscode from "vscode";
import type { Folders } from "../folders";
import type { Keys } from "../server/keys";
import type { Server } from "../server/server";
import { fixesFor, notify, offer, SHOW_LOG } from "../views/notices";
import { withoutIcons, withoutLinks } from "../views/text";

export async function setUp(server: Server, folder: vscode.WorkspaceFolder): Promise<void> {
  const config = vscode.Uri.joinPath(folder.uri, "cascade.toml");
  const exists = await vscode.workspace.fs.stat(config).then(Boolean, () => false);
  const warning = exists ? undefined : (await server.execute("cascade.init", folder)).warning;
  await vscode.window.showTextDocument(config);
  if (warning) {
    offer("warning", `Cascade ${warning}`, SHOW_LOG);
    return;
  }
  offer(
    "info",
    exists ? "This workspace already has its cascade.toml." : "Cascade wrote what it found to cascade.toml.",
    {
      "Choose Models": "cascade.editor.chooseModels",
      "Run Gate": "cascade.editor.runGate",
    },
  );
}

export async function setKey(server: Server, keys: Keys, folders: Folders, folder: vscode.WorkspaceFolder) {
  const stored = await keys.all();
  const providers = (await server.execute("cascade.providers", folder)).flatMap((provider) => {
    const variable = provider.api_key_env;
    if (!variable) return [];
    const source = variable in stored ? "stored" : provider.has_key ? "from the environment" : "not set";
    return {
      label: withoutIcons(provider.name),
      description: `${variable}: ${source}`,
      variable,
      name: provider.name,
    };
  });
  const provider = await vscode.window.showQuickPick(providers, { title: "Cascade: Set API Key" });
  if (!provider) return;
  const key = await vscode.window.showInputBox({
    title: `Cascade: Key for ${provider.label}`,
    prompt: withoutLinks(
      `Kept in secret storage, and given to the server as ${provider.variable}. Empty removes it.`,
    ),
    password: true,
    ignoreFocusOut: true,
  });
  if (key === undefined) return;
  await keys.set(provider.variable, key.trim());
  const done = `Cascade: the key for ${provider.label} is ${key.trim() ? "stored" : "removed"}.`;
  // The server reads keys from its environment, and a restart would throw away a run that is being paid for.
  if (folders.running()) {
    offer("info", `${done} Restart the server once this run has ended.`, {
      Restart: "cascade.editor.restart",
    });
  } else {
    await server.restart();
    const progress = { location: vscode.ProgressLocation.Window, title: "Cascade: trying the key" };
    const tried = key.trim()
      ? await vscode.window.withProgress(progress, () => server.execute("cascade.models", folder))
      : undefined;
    const problem = tried?.problems.find((found) => found.provider === provider.name);
    if (problem)
      offer("warning", `Cascade: the key for ${provider.label} does not work yet: ${problem.message}`, {
        ...fixesFor(problem.code),
        ...SHOW_LOG,
      });
    else void notify("info", done);
  }
}
