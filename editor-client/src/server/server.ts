import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { Results, Run, RunsChanged, Status } from "../protocol";
import { reportFailure, Untrusted } from "../views/notices";
import type { Questions } from "../views/question";
import { makeClient } from "./client";
import type { Keys } from "./keys";
import { locate } from "./locate";

export type ServerState = "untrusted" | "starting" | "running" | "stopped";

const STARTS_A_RUN = ["cascade.run", "cascade.ask", "cascade.reject"];

/** The language server's life, and the one way to ask it for something. */
export class Server implements vscode.Disposable {
  state: ServerState = vscode.workspace.isTrusted ? "stopped" : "untrusted";
  private client: Promise<lsp.LanguageClient> | undefined;
  private readonly states = new vscode.EventEmitter<ServerState>();
  private readonly statuses = new vscode.EventEmitter<Status>();
  private readonly runs = new vscode.EventEmitter<RunsChanged>();
  private readonly ended = new vscode.EventEmitter<[vscode.WorkspaceFolder, Run]>();
  private readonly subscriptions: { dispose(): unknown }[];
  readonly onState = this.states.event;
  readonly onStatus = this.statuses.event;
  readonly onRuns = this.runs.event;
  /** For each run that this window started, by a command or by a code action. */
  readonly onRunEnded = this.ended.event;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly keys: Keys,
    private readonly questions: Questions,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.subscriptions = [
      this.states,
      this.statuses,
      this.runs,
      this.ended,
      vscode.workspace.onDidGrantWorkspaceTrust(() => {
        this.startIfTrusted();
      }),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("cascade.server") && this.state !== "untrusted") {
          void reportFailure(() => this.restart());
        }
      }),
    ];
  }

  startIfTrusted(): void {
    if (vscode.workspace.isTrusted) void reportFailure(() => this.start());
  }

  requireTrust(): void {
    if (!vscode.workspace.isTrusted) throw new Untrusted();
  }

  async execute<Command extends keyof Results>(
    command: Command,
    folder: vscode.WorkspaceFolder,
    argument = {},
  ) {
    const client = await (this.state === "stopped" ? this.restart() : this.start());
    return (await this.send(client, command, [
      { ...argument, workspace: folder.uri.toString() },
    ])) as Results[Command];
  }

  /** Restarts queue behind each other, so there is never a second server. */
  restart(): Promise<lsp.LanguageClient> {
    return this.start(this.stop());
  }

  async stop(): Promise<void> {
    const stopping = this.client;
    this.client = undefined;
    // A server that never started, or has died, has nothing left to stop.
    await stopping?.then((client) => client.dispose(10_000)).catch(() => undefined);
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private async send(client: lsp.LanguageClient, command: string, args: unknown[]): Promise<unknown> {
    const result: unknown = await client
      .sendRequest(lsp.ExecuteCommandRequest.type, { command, arguments: args })
      .catch((error: unknown) => {
        // The next server says what became of a run that a restart cut short.
        throw client.isRunning() ? error : new vscode.CancellationError();
      });
    const workspace = (args[0] as { workspace?: string } | undefined)?.workspace;
    const folder = workspace
      ? vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(workspace))
      : onlyFolder();
    if (folder && client.isRunning() && STARTS_A_RUN.includes(command))
      this.ended.fire([folder, result as Run]);
    return result;
  }

  private start(after: Promise<void> = Promise.resolve()): Promise<lsp.LanguageClient> {
    this.requireTrust();
    if (!this.client) {
      this.enter("starting");
      this.client = after.then(() => this.launch());
    }
    return this.client;
  }

  private async launch(): Promise<lsp.LanguageClient> {
    this.enter("starting");
    try {
      const client = makeClient(
        await locate(this.context, this.log),
        await this.keys.all(),
        this.questions,
        this.log,
        (client, command, args) => this.send(client, command, args),
      );
      client.onNotification("cascade/runs", (runs: RunsChanged) => {
        this.runs.fire(runs);
      });
      client.onNotification("cascade/status", (status: Status) => {
        this.statuses.fire(status);
      });
      client.onDidChangeState(({ newState }) => {
        const starting = newState === lsp.State.Starting;
        this.enter(newState === lsp.State.Running ? "running" : starting ? "starting" : "stopped");
      });
      await client.start();
      return client;
    } catch (error) {
      this.enter("stopped");
      throw error;
    }
  }

  private enter(state: ServerState): void {
    this.state = state;
    this.states.fire(state);
  }
}

function onlyFolder(): vscode.WorkspaceFolder | undefined {
  const [folder, another] = vscode.workspace.workspaceFolders ?? [];
  return another ? undefined : folder;
}
