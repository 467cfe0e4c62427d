"""From sources to checked events. Labels, features and id lists go through the same readers."""
