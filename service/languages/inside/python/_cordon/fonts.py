"""Draws Chinese, Japanese and Korean text in a font that has it, where matplotlib's own has not.

A setting would not do: seaborn and many styles replace the list of fonts.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The first is TrueType, which every kind of PDF can embed.
FALLBACKS = ("WenQuanYi Micro Hei", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback")
FIRST_CJK_CHARACTER = "\u2e80"


def patch(module: "ModuleType") -> None:
    # Every line of text passes through this method before it is measured or drawn.
    preprocess = getattr(module.Text, "_preprocess_math", None)
    if preprocess is None:
        return

    def _preprocess_math(text: "Any", line: str) -> "Any":
        clean_line, is_math = preprocess(text, line)
        if is_math != "TeX" and not line.isascii():
            wanted = {character for character in line if character >= FIRST_CJK_CHARACTER}
            _add_fallback(text.get_fontproperties(), wanted, is_math)
        return clean_line, is_math

    module.Text._preprocess_math = _preprocess_math


def _add_fallback(properties: "Any", wanted: set[str], is_math: bool) -> None:
    fonts = sys.modules["matplotlib.font_manager"]
    families = list(properties.get_family())
    # Formulas, and all text before matplotlib 3.6, are drawn in the first font alone.
    has_one_font = is_math or not hasattr(fonts.fontManager, "_find_fonts_by_props")

    def lacking_in(family: str, characters: set[str]) -> set[str]:
        single = properties.copy()
        single.set_family(family)
        try:
            font = fonts.get_font(fonts.findfont(single, fallback_to_default=False))
        except ValueError:
            return characters
        return {character for character in characters if not font.get_char_index(ord(character))}

    for family in families[:1] if has_one_font else families:
        wanted = wanted and lacking_in(family, wanted)
    for family in FALLBACKS:
        if wanted and (lacking := lacking_in(family, wanted)) != wanted:
            families.insert(0 if has_one_font else len(families), family)
            properties.set_family(families)
            wanted = set() if has_one_font else lacking
