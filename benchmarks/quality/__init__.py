"""The quality benchmark: every model and peer, scored on labelled sets. See docs/tasa-plus.md."""
