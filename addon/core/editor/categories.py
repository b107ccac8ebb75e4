"""The categories that a document offers."""

from ....assets.library import is_category
from ....common.categories import CATEGORY_IDS, sort_categories
from .document import Document


def list_categories(document: Document) -> list[str]:
    """List the built-in categories, and then those that any table names, even if it has no model yet."""
    names = [table.get("category") for key in ("models", "populations") for table in document.get(key, ())]
    names += [name for region in document.get("regions", ()) for name in region.get("categories", ())]
    return sort_categories([*CATEGORY_IDS, *(name for name in names if name and is_category(name))])


def suggest_population_category(document: Document) -> str:
    """Return the first category without a population, preferring custom ones, or else "car"."""
    used_categories = {population["category"] for population in document.get("populations", ())}
    unused_categories = [name for name in list_categories(document) if name not in used_categories]
    return min(unused_categories, key=lambda name: name in CATEGORY_IDS, default="car")
