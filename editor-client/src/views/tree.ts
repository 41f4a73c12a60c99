import * as vscode from "vscode";
import type { Named } from "../runs";
import { withoutIcons } from "./text";

/** One line of a side bar view, as plain data. A menu's command gets the row that it was chosen on. */
export interface Row {
  /** Tells it from its siblings. VS Code remembers whether a row is open for as long as its key stays. */
  key: string;
  label: string;
  description?: string;
  tooltip?: string;
  icon?: string;
  color?: string;
  file?: vscode.Uri;
  children?: Row[];
  open?: boolean;
  click?: [command: string, ...arguments: unknown[]];
  /** The words that package.json's menus look for. */
  buttons?: string[];
  named?: Named;
}

const MAX_LABEL = 300;

export class Tree implements vscode.TreeDataProvider<string>, vscode.Disposable {
  readonly view: vscode.TreeView<string>;
  private rows = new Map<string, { row: Row; parent: string | undefined; children: string[] }>();
  private drawn = "";
  private top: string[] = [];
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly id: string) {
    this.view = vscode.window.createTreeView(id, { treeDataProvider: this });
  }

  draw(rows: Row[]): void {
    // Drawing takes the buttons from under the mouse, so it is done only for a difference.
    const drawn = JSON.stringify(rows);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    this.rows = new Map();
    const add = (row: Row, parent?: string): string => {
      const id = `${parent ?? this.id}/${row.key}`;
      this.rows.set(id, { row, parent, children: (row.children ?? []).map((child) => add(child, id)) });
      return id;
    };
    this.top = rows.map((row) => add(row));
    this.changed.fire();
  }

  row(id: unknown): Row | undefined {
    return typeof id === "string" ? this.rows.get(id)?.row : undefined;
  }

  async reveal(wanted: (row: Row) => boolean): Promise<void> {
    const id = [...this.rows].find(([, { row }]) => wanted(row))?.[0];
    await (id ? this.view.reveal(id, { expand: true }) : vscode.commands.executeCommand(`${this.id}.focus`));
  }

  getChildren(id?: string): string[] {
    return id ? (this.rows.get(id)?.children ?? []) : this.top;
  }

  getParent(id: string): string | undefined {
    return this.rows.get(id)?.parent;
  }

  getTreeItem(id: string): vscode.TreeItem {
    const row = this.row(id) ?? { key: "", label: "" };
    const { None, Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
    const [command, ...parameters] = row.click ?? [];
    const color = row.color ? new vscode.ThemeColor(row.color) : undefined;
    return Object.assign(new vscode.TreeItem(oneLine(row.label)), {
      id,
      description: oneLine(row.description ?? ""),
      // A side bar is narrow, so whatever is cut off is in the tooltip. As a string, it stays text.
      tooltip: row.tooltip ?? [row.label, row.description].filter(Boolean).join("\n"),
      iconPath: row.file ? vscode.ThemeIcon.File : new vscode.ThemeIcon(row.icon ?? "blank", color),
      resourceUri: row.file,
      collapsibleState: row.children?.length ? (row.open ? Expanded : Collapsed) : None,
      command: command ? { command, title: "Open", arguments: parameters } : undefined,
      contextValue: ` ${(row.buttons ?? []).join(" ")} `,
    });
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }
}

function oneLine(text: string): string {
  return withoutIcons(text.slice(0, MAX_LABEL).replace(/\s+/g, " ").trim());
}
