/** Text from models, checks and files stays text, wherever VS Code would read markup in it. */

const INVISIBLE = "\u200b";

/** For notifications and prompts, which turn `[label](command:…)` into a link that runs a command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", `]${INVISIBLE}(`);
}

/** For the status bar and quick picks, which draw `$(name)` as an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", `$${INVISIBLE}(`);
}

/** For one line of a tooltip. The invisible character keeps a bare address from becoming a link. */
export function withoutMarkdown(text: string): string {
  return withoutIcons(text)
    .replace(/\s+/g, " ")
    .replace(/:(?=\/\/)|(?<=www)\.|@/gi, `${INVISIBLE}$&`)
    .replace(/[\\`*_[\]<>#|~&!+-]/g, "\\$&");
}

export function money(usd: number | null): string {
  if (usd === null) return "cost unknown";
  if (usd > 0 && usd < 0.00005) return "<$0.0001";
  return `$${usd.toFixed(usd === 0 || usd >= 0.1 ? 2 : 4)}`;
}

/** A subscription covers a list price, so it is not money spent. */
export function costOf(work: { cost_usd: number | null; list_price_usd: number }): string {
  return money(work.cost_usd) + (work.cost_usd && work.list_price_usd ? " at list price" : "");
}

export const LANES = { primary: "primary", escalation: "frontier" };

export function count(number: number, thing: string): string {
  return `${String(number)} ${thing}${number === 1 ? "" : "s"}`;
}
