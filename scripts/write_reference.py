"""Write docs/reference.md from the docstrings. A test fails if the page is out of date.

python scripts/write_reference.py
"""

import ast
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from textwrap import dedent, indent

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """# Reference

`python scripts/write_reference.py` makes this page from the docstrings. [Python](python.md) has examples.

In the signatures, a `Model` is a shipped name, a path or a loaded model, and a `Chart` is text, a path, a
`LeadSheet` or a `Progression`. A `KeyName` is a `Key`, or text such as `"Bb"` or `"F#m"`.
Lengths of chords are in quarter notes, and times in seconds.
"""
# Each part's heading, its module, and its names. With none, they are the module's __all__.
PARTS = [
    ("Progressions", "chordnet", "sample fill likeliest score substitutes reharmonize harmonize chord_distance"),
    ("Recordings", "chordnet", "recognize chart Annotation"),
    ("Files", "chordnet", "read write show load save"),
    ("Music", "chordnet", "LeadSheet Progression Chord parse_chord Key"),
    ("Errors", "chordnet", "ChordnetError ChordnetWarning"),
    ("Training", "chordnet.training.launch", "train compose"),
    ("Evaluation", "chordnet.evaluation.infill", "evaluate compare"),
    ("Progression models", "chordnet.models", ""),
    ("Recognisers", "chordnet.recognition", ""),
    ("Contract tests", "chordnet.testing", ""),
    ("Chains", "chordnet.inference.chain", ""),
    ("Transitions", "chordnet.inference", "Dense StayOrSwitch KeyShared"),
    ("Trees", "chordnet.inference.tree", "log_likelihood marginals expected_counts viterbi sample Tree Shape Symbols"),
]
# The methods and properties that are public, besides the abstract ones. Others may change in any release.
MEMBERS = {
    "Annotation": "end beats downbeats metre tempo intervals indices",
    "LeadSheet": "of bars chords metre progression slots tonality in_key for_part with_capo written_out",
    "Progression": "chords tonality in_key slots",
    "Chord": "pitch_classes simplified transposed",
    "Key": "parse spell numeral",
    "Autoregressive": "step first_memory",
    "LatentModel": "emission",
    "Loudness": "forward",
    "ProgressionModel": "log_prob weights sample block_log_probs conditioned for_tunes following through_composed "
    "tempered at_temperature prepare start_from loss held_out_loss",
    "Substitution": "lam rho distances forward",
    "Vocabulary": "of on_all_roots encode",
    "FrontEnd": "varied",
    "Recogniser": "vocabularies listen features forward loss recognize",
}
_WIDEST = 100


def prose(docstring: str) -> str:
    return docstring.replace("``", "`")


def call_of(name: str, function: ast.FunctionDef) -> str:
    """Return the signature as it is written, without self. A long one has a line for each argument."""
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    result = "" if function.name == "__init__" or not function.returns else f" -> {ast.unparse(function.returns)}"
    if len(name + arguments + result) > _WIDEST:
        arguments = "\n    " + re.sub(r", (?=\*|\w+: )", ",\n    ", arguments) + ",\n"
    return f"{name}({arguments}){result}"


def fields_of(definition: ast.ClassDef, source: str) -> list[str]:
    """Return the public attributes that the class declares, with their comments."""
    lines = source.splitlines()
    declared = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
    return [lines[node.lineno - 1].strip() for node in declared if not ast.unparse(node.target).startswith("_")]


def members_of(definition: ast.ClassDef) -> Iterator[str]:
    for node in definition.body:
        decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        is_public = getattr(node, "name", "") in MEMBERS.get(definition.name, "").split()
        if not is_public and "abstractmethod" not in decorators:
            continue
        call = re.sub(r"\n *", " ", call_of(node.name, node)).replace("( ", "(").replace(", )", ")")
        shown = node.name if "property" in decorators else call
        duty = " (abstract)" if "abstractmethod" in decorators else ""
        yield f"- `{shown}`{duty}: {' '.join(prose(ast.get_docstring(node)).split())}"


def class_entry(name: str, definition: ast.ClassDef, source: str) -> list[str]:
    bases = ", ".join(map(ast.unparse, definition.bases))
    constructors = [call_of("__init__", node) for node in definition.body if getattr(node, "name", "") == "__init__"]
    inside = indent("\n".join([*fields_of(definition, source), *constructors]), "    ")
    declaration = f"class {name}" + (f"({bases})" if bases else "") + (f":\n{inside}" if inside else "")
    return [f"```text\n{declaration}\n```", prose(ast.get_docstring(definition)), "\n".join(members_of(definition))]


def entry(name: str, thing: object) -> str:
    source = dedent(inspect.getsource(thing))
    (definition,) = ast.parse(source).body
    if not ast.get_docstring(definition):
        raise ValueError(f"{name} has no docstring")
    if isinstance(definition, ast.ClassDef):
        pieces = class_entry(name, definition, source)
    else:
        pieces = [f"```text\n{call_of(name, definition)}\n```", prose(ast.get_docstring(definition))]
    return "\n\n".join(filter(None, [f"### {name}", *pieces]))


def page() -> str:
    contents = " · ".join(f"[{heading}](#{heading.lower().replace(' ', '-')})" for heading, *_ in PARTS)
    pieces = [OPENING + "\n" + contents]
    for heading, module_name, names in PARTS:
        module = import_module(module_name)
        conventions = prose(module.__doc__).strip() if module_name.endswith((".chain", ".tree")) else ""
        pieces += [f"## {heading}", f"In `{module_name}`. {conventions}".strip()]
        pieces += [entry(name, getattr(module, name)) for name in names.split() or module.__all__]
    return "\n\n".join(pieces) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
