"""`tasa-plus`, the default model: TASA extended with rhythm, and with taste over the whole trail. Start at model.py."""
