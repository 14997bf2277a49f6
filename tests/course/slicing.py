"""Cut a lesson down to the statements that one test needs, by following its global names."""

import ast
import symtable


def global_names(statement):
    """Return the global names that a statement reads, and those that it assigns."""
    top = symtable.symtable(ast.unparse(statement), "cell", "exec")
    assigned = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    read, tables = set(), [top]
    while tables:
        table = tables.pop()
        read |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
        tables += table.get_children()
    return read, assigned


def statements_of(cells):
    """Yield each statement of a lesson, with the tags of its cell."""
    for cell in cells:
        for statement in ast.parse(cell.source).body if cell.cell_type == "code" else []:
            yield statement, set(cell.metadata.get("tags", []))


def with_their_inputs(statements):
    """Given (statement, chosen) pairs, return the code of the chosen and of all that they read."""
    wanted, kept = set(), []
    for statement, chosen in reversed(statements):
        read, assigned = global_names(statement)
        if chosen or wanted & assigned:
            wanted = (wanted - assigned) | read
            kept.append(ast.unparse(statement))
    return "\n".join(reversed(kept))


def depending_on_blanks(cells):
    """Return the code of a lesson, without its solutions, that a blank can affect."""
    affected, statements = set(), []
    for statement, tags in statements_of(cells):
        read, assigned = global_names(statement)
        depends = bool({"exercise", "solution"} & tags or (affected | {"check"}) & read)
        affected = affected | assigned if depends else affected - assigned
        if isinstance(statement, ast.If) and ast.unparse(statement.test).startswith("check("):
            statement.body = [ast.Pass()]  # a blank does not pass, so this part is never run
        if "solution" not in tags:
            statements.append((statement, depends))
        for earlier, _ in statements if depends else []:  # an earlier function may call this one
            if isinstance(earlier, ast.FunctionDef) and affected & global_names(earlier)[0]:
                affected.add(earlier.name)
    return with_their_inputs(statements)


def answer_to(exercise, cells):
    """Return code that sets `answer` to what the solved lesson passes to `check`, or None."""
    before = []
    for statement, _ in statements_of(cells):
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and ast.unparse(node).startswith(f"check({exercise!r},"):
                last = ast.parse(f"answer = {ast.unparse(node.args[1])}").body[0]
                return with_their_inputs([*before, (last, True)])
        before.append((statement, False))
    return None
