"""Writes a change set through the editor, as one edit and so one undo step."""

from lsprotocol import types

from cascade_lsp.errors import ConflictError, WorkspaceError
from cascade_lsp.lsp import text
from cascade_lsp.lsp.documents import on_disk
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.text_form import TextForm

Operation = types.TextDocumentEdit | types.CreateFile | types.RenameFile | types.DeleteFile


async def write(folder: Folder, changes: ChangeSet, label: str) -> None:
    """All or nothing. What this editor cannot be trusted to write exactly goes straight to disk."""
    from cascade_lsp.workspace.apply import apply, remove_empty_folders

    if moved := [change.path for change in changes if _current(folder, change) != change.before]:
        raise ConflictError(moved)
    direct = ChangeSet(tuple(change for change in changes if not _fits_the_editor(folder, change)))
    for change in direct:
        document = folder.editor.documents.open.get(folder.root / change.path)
        if document and document.edited and document.text != text.decode(_saved(folder, change)):
            raise WorkspaceError(
                f"{change.path} has unsaved edits", code="unsaved_edits", hint="save it, then try again"
            )

    operations = [step for change in changes if change not in direct for step in _operations(folder, change)]
    if direct:
        apply(direct, folder.root)
    try:
        if operations:
            await folder.editor.edit(_workspace_edit(folder, operations), label)
    except BaseException:
        if direct:
            apply(direct.reversed(), folder.root)
        raise
    for change in changes:
        if change.after is None:
            remove_empty_folders(folder.root / change.path, keep=folder.root)


def _saved(folder: Folder, change: Change) -> bytes:
    return on_disk(folder.root / change.path) or b""


def _current(folder: Folder, change: Change) -> bytes | None:
    path = folder.root / change.path
    unsaved = folder.editor.documents.unsaved(path)
    return on_disk(path) if unsaved is None else unsaved


def _fits_the_editor(folder: Folder, change: Change) -> bool:
    path, editor = folder.root / change.path, folder.editor
    can = editor.supports("workspace.workspace_edit.document_changes") and editor.supports(
        "workspace.workspace_edit.resource_operations"
    )
    if text.decode(change.after or b"") is None or text.decode(change.before or b"") is None:
        return False
    unsaved, document = editor.documents.unsaved(path), editor.documents.open.get(path)
    if unsaved is None and document and document.shows(change.after):
        return False  # Only the disk needs the change, and an editor given no edit saves nothing.
    if change.after is None:
        return not path.exists() or types.ResourceOperationKind.Delete in (can or ())
    if unsaved is not None:
        return True
    new = TextForm.of(change.after)
    if change.before is None:
        executable = (change.mode or 0) & 0o111
        plain = not new.bom and new.ends <= {"\n"} and not executable
        return plain and types.ResourceOperationKind.Create in (can or ())
    # A text edit can change neither the BOM nor the line ends, and editors even out mixed ends.
    old = TextForm.of(change.before)
    return old.bom == new.bom and (old.ends | new.ends) in (set(), {"\n"}, {"\r\n"})


def _operations(folder: Folder, change: Change) -> list[Operation]:
    path, uri, documents = folder.root / change.path, folder.uri_of(change.path), folder.editor.documents
    if change.after is None and path.exists():
        return [types.DeleteFile(uri=uri)]
    document = documents.open.get(path)
    steps: list[Operation] = [] if document or path.exists() else [types.CreateFile(uri=uri)]
    new = (change.after or b"").decode("utf-8-sig")
    if document and document.lines[0].startswith("\ufeff"):
        new = "\ufeff" + new
    if edits := text.edits(documents.lines(path), new, documents.encoding):
        version = document.version if document else None
        identity = types.OptionalVersionedTextDocumentIdentifier(uri=uri, version=version)
        steps.append(types.TextDocumentEdit(identity, edits))
    return steps


def _workspace_edit(folder: Folder, operations: list[Operation]) -> types.WorkspaceEdit:
    if folder.editor.supports("workspace.workspace_edit.document_changes"):
        return types.WorkspaceEdit(document_changes=operations)
    return types.WorkspaceEdit(
        changes={
            step.text_document.uri: [edit for edit in step.edits if isinstance(edit, types.TextEdit)]
            for step in operations
            if isinstance(step, types.TextDocumentEdit)
        }
    )
