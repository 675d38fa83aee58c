"""The file format, and graphs in it. docs/files.md describes it, and `storage` is its way in."""
