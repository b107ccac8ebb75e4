"""Images in which the objects of some categories have no annotations, and so must not count as background."""

from collections.abc import Collection, Iterable

from ..categories import CATEGORY_IDS


def find_unlabelled_categories(
    categories: Iterable[str],
    labelled_categories: Collection[str] | None,
    real_objects_labelled: bool | None,
    unlabelled_categories: Collection[str] = (),
) -> frozenset[str]:
    """Return those of a dataset's `categories` of which an image may show objects that have no annotation.

    Args:
        categories: The category names of the dataset.
        labelled_categories: That key of the COCO image entry, which `merge` writes, or None. It says nothing about
            custom categories, which may have been added or renamed by hand.
        real_objects_labelled: That key of the COCO image entry, which `augment` writes, or None.
        unlabelled_categories: That key of the COCO image entry: the custom categories of other merged runs.
    """
    if real_objects_labelled is False:
        return frozenset(categories)
    if labelled_categories is None:
        return frozenset()
    candidates = {*CATEGORY_IDS, *unlabelled_categories}.difference(labelled_categories)
    return frozenset(candidates.intersection(categories))
