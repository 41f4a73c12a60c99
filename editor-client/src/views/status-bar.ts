import * as vscode from "vscode";
import type { Folders } from "../folders";
import { isRunning, type Status, type Step } from "../protocol";
import type { Server, ServerState } from "../server/server";
import type { Questions } from "./question";
import { LANES, money, withoutIcons, withoutMarkdown } from "./text";

const ICONS = {
  working: "loading~spin",
  checking: "beaker",
  asking: "question",
  escalating: "arrow-up",
  passed: "pass",
  verified: "verified-filled",
  unverified: "unverified",
  failed: "error",
  error: "warning",
  cancelled: "circle-slash",
  question: "question",
  answered: "comment",
};
const WITHOUT_STATUS: Record<ServerState, [text: string, tooltip: string]> = {
  untrusted: ["$(shield) Cascade: restricted", "Cascade starts nothing until you trust this workspace."],
  starting: ["$(loading~spin) Cascade", "The server is starting."],
  running: ["$(layers) Cascade", "Click for Cascade's actions."],
  stopped: [
    "$(warning) Cascade: stopped",
    "The server is not running. Click to restart it or to see its log.",
  ],
};

/** The route indicator: who is working, why, and what it costs. */
export class StatusBar implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("route", vscode.StatusBarAlignment.Left);
  private readonly subscription: vscode.Disposable;

  constructor(server: Server, folders: Folders, questions: Questions) {
    const draw = () => {
      const status = folders.shown();
      const question = isRunning(status) ? questions.open?.text : undefined;
      [this.item.text, this.item.tooltip] = status
        ? [text(status, question), tooltip(status, question)]
        : WITHOUT_STATUS[server.state];
      this.item.accessibilityInformation = { label: `Cascade: ${this.item.text.replace(/^\S+ /, "")}` };
      const troubled =
        question ?? (status && ["failed", "unverified", "error", "question"].includes(status.phase));
      this.item.backgroundColor = troubled
        ? new vscode.ThemeColor("statusBarItem.warningBackground")
        : undefined;
    };
    this.item.name = "Cascade";
    this.item.command = "cascade.editor.actions";
    this.subscription = vscode.Disposable.from(folders.onChange(draw), questions.onChange(draw));
    draw();
    this.item.show();
  }

  dispose(): void {
    this.subscription.dispose();
    this.item.dispose();
  }
}

function text(status: Status, question: string | undefined): string {
  const phase = question ? "asking" : status.phase;
  if (phase === "idle")
    return `$(layers) ${withoutIcons(pair(status)) || "Cascade: choose models"}${status.pending ? " · review" : ""}`;
  const lanes = new Set([...status.route.map((step) => step.lane), ...(status.lane ? [status.lane] : [])]);
  if (phase === "escalating") lanes.add("escalation");
  const route = [...lanes].map((lane) => LANES[lane]).join(" → ");
  const parts = isRunning(status)
    ? [
        route && status.model ? `${route}: ${status.model}` : "Cascade",
        phase === "checking" && phase,
        question && "needs your answer",
      ]
    : [phase, route];
  const cost =
    status.route.length > 0 && (status.cost_usd !== null || !isRunning(status)) && money(status.cost_usd);
  const words = [
    ...parts,
    cost,
    status.state === "applied" && !isRunning(status) && "applied",
    status.pending && !isRunning(status) && "review",
  ]
    .filter(Boolean)
    .join(" · ");
  return `$(${ICONS[phase]}) ${withoutIcons(words)}`;
}

function pair({ mode, primary, escalation }: Status): string {
  return [mode !== "escalation" && primary.join(", "), mode !== "primary" && escalation]
    .filter(Boolean)
    .join(" → ");
}

function tooltip(status: Status, question: string | undefined): vscode.MarkdownString {
  const lines = [
    `**Cascade** ${withoutMarkdown(pair(status))}`,
    ...status.route.map(stepLine),
    withoutMarkdown(question ?? status.message ?? ""),
    isRunning(status) && status.cost_usd !== null ? `Spent: ${withoutMarkdown(money(status.cost_usd))}` : "",
    status.pending ? "A change awaits your review." : "",
  ];
  return new vscode.MarkdownString(lines.filter(Boolean).join("\n\n"), true);
}

function stepLine({ lane, model, verdict, reason }: Step): string {
  const words = `${LANES[lane]} ${model}: ${verdict ?? "working"}${reason ? ` (${reason})` : ""}`;
  return `$(${verdict ? ICONS[verdict] : "ellipsis"}) ${withoutMarkdown(words)}`;
}
