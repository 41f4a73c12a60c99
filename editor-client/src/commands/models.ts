import * as vscode from "vscode";
import type { Offer, Results } from "../protocol";
import type { Server } from "../server/server";
import { offer, OPEN_CONFIG } from "../views/notices";
import { withoutIcons } from "../views/text";

interface Item extends vscode.QuickPickItem {
  /** Gives a model's id, or nothing to have the list shown again. */
  choose: () => Thenable<string | undefined>;
}

export async function chooseModels(server: Server, folder: vscode.WorkspaceFolder): Promise<void> {
  let listing = server.execute("cascade.models", folder);
  const ask = async (title: string, placeHolder: string, lane: "primary" | "escalation") => {
    const options = { title, placeHolder, matchOnDescription: true, ignoreFocusOut: true };
    for (;;) {
      const items = listing.then((found) => itemsFor(found, [found[lane] ?? []].flat()));
      const item = await vscode.window.showQuickPick(items, options);
      const model = await item?.choose();
      if (!item || model) return model;
      listing = server.execute("cascade.models", folder);
    }
  };
  const primary = await ask("Cascade: Primary Model (1/2)", "A cheap model that tries first", "primary");
  if (!primary) return;
  const escalation = await ask(
    "Cascade: Escalation Model (2/2)",
    "A frontier model that takes over",
    "escalation",
  );
  if (!escalation) return;
  const settings = vscode.workspace.getConfiguration("cascade", folder);
  await settings.update("primary", primary, vscode.ConfigurationTarget.WorkspaceFolder);
  await settings.update("escalation", escalation, vscode.ConfigurationTarget.WorkspaceFolder);
  const { fault } = await listing;
  if (fault)
    offer(
      "warning",
      `Cascade: the models are saved, but no task runs until this is fixed: ${fault}`,
      OPEN_CONFIG,
    );
}

function itemsFor({ models: offers, problems }: Results["cascade.models"], current: string[]): Item[] {
  const isCurrent = ({ id }: Offer) => current.includes(id);
  const models = offers
    .toSorted((a, b) => Number(isCurrent(b)) - Number(isCurrent(a)))
    .map((model) => ({
      label: withoutIcons(model.id),
      description: describe(model) + (isCurrent(model) ? " · current" : ""),
      choose: () => Promise.resolve(model.id),
    }));
  const setKey = () => vscode.commands.executeCommand("cascade.editor.setKey").then(() => undefined);
  const silent = problems.map(({ provider, code, message }) => ({
    label: `$(warning) ${withoutIcons(provider)} lists no models`,
    description: code.startsWith("key_") ? "set its key" : "try again",
    detail: withoutIcons(message),
    choose: code.startsWith("key_") ? setKey : () => Promise.resolve(undefined),
  }));
  return [
    ...models,
    ...silent,
    { label: "$(edit) Another model…", alwaysShow: true, choose: typeModel },
    { label: "$(key) Add a provider's key…", alwaysShow: true, choose: setKey },
  ];
}

function describe({ price, local, agent, context_tokens }: Offer): string {
  if (agent && !price) return "coding agent, on your account";
  const usd = (amount: number) => `$${String(Number(amount.toPrecision(3)))}`;
  const free = price?.input === 0 && price.output === 0;
  const cost = free
    ? "free"
    : price
      ? `${usd(price.input)} in, ${usd(price.output)} out per million`
      : "price unknown";
  const context = context_tokens && `${String(Math.round(context_tokens / 1000))}k context`;
  return [cost, local && "local", context].filter(Boolean).join(" · ");
}

async function typeModel(): Promise<string | undefined> {
  const validateInput = (value: string) =>
    /^[^/]+\/./.test(value.trim()) ? undefined : "Write provider/name.";
  return (
    await vscode.window.showInputBox({ placeHolder: "provider/name", validateInput, ignoreFocusOut: true })
  )?.trim();
}
