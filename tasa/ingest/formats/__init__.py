"""The file formats, in the forms that people save them in."""
