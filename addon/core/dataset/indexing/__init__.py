"""The COCO index files of a dataset: built from the frame records, and preserving edits made by hand."""
