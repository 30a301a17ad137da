"""Everything that a user can do. The keys, the help and the command palette are all made from this list."""

from typing import NamedTuple


class Action(NamedTuple):
    name: str
    keys: str
    title: str


GROUPS = {
    "Go": [
        Action("goto", "g", "Go to an address or name"),
        Action("follow", "enter", "Follow what is under the cursor"),
        Action("back", "escape", "Go back, or cancel slow work"),
        Action("forward", "ctrl+f", "Go forward again"),
        Action("references", "x", "References to this"),
        Action("paths", "P", "Taint paths, from input to risky calls"),
        Action("next-step", "right_square_bracket", "Next step of the path"),
        Action("previous-step", "left_square_bracket", "Previous step of the path"),
        Action("symbols", "ctrl+n", "Find a symbol"),
        Action("everywhere", "f2", "Find a symbol or string in all binaries"),
        Action("search", "slash", "Search this view, or filter this list"),
        Action("search-back", "question_mark", "Search backwards"),
        Action("next", "f3,ctrl+g", "Next match"),
        Action("previous", "N", "Previous match"),
        Action("binaries", "ctrl+o", "Switch binary, or open another"),
    ],
    "Views": [
        Action("listing", "L", "Listing"),
        Action("pseudocode", "tab,f5", "Pseudocode, and back"),
        Action("graph", "space", "Graph, and back"),
        Action("split", "s", "Listing and pseudocode together"),
        Action("hex", "backslash", "Hex"),
        Action("strings", "quotation_mark", "Strings"),
        Action("linkage", "i", "Imports and exports"),
        Action("triage", "T", "Triage"),
        Action("types", "ctrl+t", "Edit C types"),
        Action("functions", "ctrl+b", "Function list"),
        Action("activity", "A", "Activity: everyone's edits"),
        Action("opcodes", "B", "Show instruction bytes"),
    ],
    "Edit": [
        Action("rename", "n", "Rename"),
        Action("retype", "y", "Set the type"),
        Action("struct", "Y", "Make a struct from this variable's accesses"),
        Action("comment", "semicolon,colon", "Comment"),
        Action("code", "c", "Define code"),
        Action("function", "p", "Define a function"),
        Action("data", "d", "Define data: 1, 2, 4 or 8 bytes in turn"),
        Action("string", "a", "Define a string"),
        Action("undefine", "u", "Undefine"),
        Action("format", "o", "Next number format"),
        Action("format-back", "O", "Previous number format"),
        Action("thumb", "t", "Switch between ARM and Thumb"),
        Action("undo", "ctrl+z,U", "Undo the last edit, or the chosen activity"),
    ],
    "Other": [
        Action("copy", "ctrl+y", "Copy the line"),
        Action("reload", "ctrl+r", "Read this view again"),
        Action("save", "ctrl+s", "Save a server's database"),
        Action("theme", "ctrl+l", "Switch between light and dark"),
        Action("help", "f1,H", "Help"),
        Action("quit", "q", "Quit"),
    ],
}
ACTIONS = {action.name: action for group in GROUPS.values() for action in group}
MOVEMENT = {
    "Move": [
        ("h j k l", "Or the arrows. w and b move by word"),
        ("Ctrl+D Ctrl+U", "Half a page. PgDn and PgUp, a whole one"),
        ("Home End", "Ends of the line. Shift+Home, its text"),
        ("Ctrl+Home G", "Start and end of everything"),
        ("S", "Sort a list. So does a click on a heading"),
        ("Ctrl+P", "Command palette"),
    ],
    "In the graph": [
        ("J K", "A successor, a predecessor"),
        ("w b 0", "Next block, previous block, entry"),
        ("z m f", "Zoom, minimap, centre. Drag to pan"),
    ],
}
_SIGNS = {
    "slash": "/",
    "question_mark": "?",
    "backslash": "\\",
    "quotation_mark": '"',
    "semicolon": ";",
    "colon": ":",
    "right_square_bracket": "]",
    "left_square_bracket": "[",
}


def keys_of(action: Action) -> list[str]:
    """As they are printed on a keyboard."""
    keys = [_SIGNS.get(key, key).replace("escape", "esc") for key in action.keys.split(",")]
    return [key.title() if len(key) > 1 else key for key in keys]
