"""The wording of every label and tooltip: full sentences, American spelling, standard terms, and units."""

import ast
import re

import bpy
import pytest
from support.files import ROOT
from support.panel import iter_rna_properties, ops

from sitesynth.addon.core.editor.drawing_tools import DRAWING_TOOLS
from sitesynth.addon.ui import startup

pytestmark = pytest.mark.blender

# As in Blender's guidelines, a tooltip is an imperative sentence without a final period.
IMPERATIVE_VERBS = """
    Access Add Annotate Append Apply Cancel Click Compute Convert Delete Detect Deviate Double-click Download Drag
    Draw Edit Enter Estimate Exclude Export Extrapolate Generate Hide Identify Import Include Increment Insert
    Install Jitter Keep Label Learn Let List Load Mark Measure Move Name Omit Open Outline Override Place Point
    Project Raise Randomize Read Receive Refuse Remove Render Replace Reverse Rotate Run Sample Save Scale Select Set
    Show Simulate Skip Switch Take Trace Train Treat Turn Use View Write
"""
SENTENCE = re.compile(rf"({'|'.join(IMPERATIVE_VERBS.split())})[,:]?( \S+){{3,}}(?<!\.)")
BRITISH_SPELLING = re.compile(
    r"colour|labell|centre|metre|grey|lorry|pavement|kerb|cancell|neighbour|modell|(random|normal)is", re.IGNORECASE
)
NONSTANDARD_LABEL = re.compile(r"\b(Panoramas?|Least|Share|Medians|Yaws|Queue|Softness|Folder|Picture|Start Over)\b")
EXPECTED_LABELS = {
    "backgrounds.count": "Clean Plates",
    "remove.only": "File Filter",
    "regions.queue": "Traffic Jam Probability",
    "models.paint": "Randomized Materials",
    "models.keep": "Fixed Materials",
    "light.softness": "Sun Angle",
    "randomize.lights.hdri_share": "HDRI Probability",
    "randomize.textures.own_share": "Custom Texture Probability",
    "randomize.camera.shift": "Location",
    "randomize.camera.turn": "Rotation",
    "output.size": "Resolution",
    "output.images": "File Format",
    "output.min_size": "Min Size",
    "output.min_visible": "Min Visibility",
}
INHERITED_TOOLTIP = "Unique name used in the code and scripting"
"""Of the `name` of every property group, which Blender 5 lists among the add-on's properties."""
DRAWING_FUNCTIONS = ("draw_message", "draw_button", "draw_subpanel", "label")


@pytest.fixture(scope="module")
def definitions(registered_addon):
    """The RNA definition of each operator, property and enum item of the add-on, by identifier."""
    startup.load_modules()
    rna_definitions = {}
    for owner_type in (bpy.types.Scene, bpy.types.Object, bpy.types.WindowManager):
        properties = iter_rna_properties(owner_type.bl_rna)
        rna_definitions |= {name: definition for name, definition in properties if name.startswith("sitesynth")}
    for name in dir(ops):
        rna_definitions[name] = getattr(ops, name).get_rna_type()
        if not name.endswith("_preset") or name == "use_preset":  # the others inherit Blender's properties
            rna_definitions |= dict(iter_rna_properties(rna_definitions[name], f"{name}."))
    for name, definition in list(rna_definitions.items()):
        rna_definitions |= {f"{name}:{item.identifier}": item for item in getattr(definition, "enum_items", ())}
    return {name: item for name, item in rna_definitions.items() if item.description != INHERITED_TOOLTIP}


def list_panel_texts():
    """Return the string literals that the panels pass to their drawing functions."""
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "addon/ui/panels").glob("*.py")]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [
        node.value
        for call in calls
        if ast.unparse(call.func).endswith(DRAWING_FUNCTIONS)
        for node in ast.walk(call)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]


def test_tooltips_are_imperative_sentences(definitions):
    tooltips = {name: definition.description for name, definition in definitions.items()}
    tooltips = {name: text for name, text in tooltips.items() if text or ":" not in name}  # optional on enum items
    tooltips |= {f"tool {name}": tool.hint for name, tool in DRAWING_TOOLS.items()}
    assert len(tooltips) > 250
    assert {name: text for name, text in tooltips.items() if not SENTENCE.fullmatch(text)} == {}


def test_texts_use_american_spelling(definitions):
    texts = [text for definition in definitions.values() for text in (definition.name, definition.description)]
    texts += [text for tool in DRAWING_TOOLS.values() for text in (tool.label, tool.hint)]
    assert [text for text in (*texts, *list_panel_texts()) if BRITISH_SPELLING.search(text)] == []


def test_labels_use_standard_terms(definitions):
    labels = [definition.name for definition in definitions.values()]
    assert [label for label in (*labels, *list_panel_texts()) if NONSTANDARD_LABEL.search(label)] == []
    assert {key: definitions[f"sitesynth.{key}"].name for key in EXPECTED_LABELS} == EXPECTED_LABELS


def test_numbers_with_a_unit_show_four_significant_digits(definitions):
    numbers = {name: definition for name, definition in definitions.items() if hasattr(definition, "precision")}
    assert [name for name, number in numbers.items() if number.unit != "NONE" and number.precision < 4] == []


def test_angles_of_the_scene_have_a_field_with_a_unit(definitions):
    angle_key = re.compile(r"sitesynth.*\.(pan|tilt|roll|jitter|azimuth|elevation|softness|turn)")
    names = [name for name in definitions if angle_key.fullmatch(name)]
    assert len(names) >= 10
    assert [name for name in names if definitions[f"{name}_radians"].unit != "ROTATION"] == []
