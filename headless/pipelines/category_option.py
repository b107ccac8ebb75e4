"""The `--category` option of `setup` and `fit`: the categories to label, and the models of the custom ones."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from ...addon.core.model_import.importer import build_library
from ...addon.core.model_import.source import ModelSource
from ...addon.core.site.distractors import list_similar_categories
from ...common.categories import CATEGORY_IDS, list_custom_categories
from ...common.config import Category, ConfigModel
from ...common.errors import format_unknown_name
from ..workers.file_import import import_models
from .option_parsing import parse_model_table

_ITEM_SEPARATOR_PATTERN = re.compile(r"\s*[,;]\s*")


class CategorySelection(ConfigModel):
    """The categories to label. If `names` is empty, they are selected from the footage."""

    names: tuple[Category, ...] = ()
    models: tuple[ModelSource, ...] = ()

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        for name in list_custom_categories(self.names):
            if not any(model.category == name for model in self.models):
                message = format_unknown_name("category", name, CATEGORY_IDS)
                raise ValueError(f"{message}. A custom category needs a model, as in '{name}=MODEL.glb'")
        return self

    @property
    def unique_names(self) -> list[str]:
        return list(dict.fromkeys(self.names))

    def find_similar_categories(self, blender: str | None = None) -> list[str]:
        """Import the models, and return the built-in categories that resemble a custom one.

        Raises:
            SitesynthError: If a model cannot be imported.
        """
        if not self.models:
            return []
        result = import_models(self.models, blender)
        result.check_complete()
        return list_similar_categories(build_library(result.models), list_custom_categories(self.names))


def parse_category_option(value: Any) -> Any:
    """Convert "[NAME,...][NAME=MODEL[,KEY=VALUE...]]", or a list of such texts, to the fields of CategorySelection."""
    if not isinstance(value, str | list | tuple):
        return value
    names: list[str] = []
    models = []
    for text in [value] if isinstance(value, str) else value:
        name_list, separator, model = str(text).partition("=")
        names += _ITEM_SEPARATOR_PATTERN.split(name_list.strip(" ,;"))
        if separator:
            models.append(parse_model_table(f"{names[-1]}={model}"))
    return {"names": names, "models": models}


CategoryOption = Annotated[CategorySelection, BeforeValidator(parse_category_option)]
