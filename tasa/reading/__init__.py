"""The one reader for events, labels, features and id lists, in the forms that people save them in."""
