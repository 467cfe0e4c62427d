"""`tasa-plus`, the default model: TASA extended with taste over the whole trail, and with rhythm."""
