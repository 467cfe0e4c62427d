"""`seq2seq`: an LSTM autoencoder, which knows the order of a trail's activities and nothing of their times."""

from tasa.models.sequence import SequenceAutoencoder


class Seq2Seq(SequenceAutoencoder):
    """The skeleton as it stands: both LSTMs read the bare activity embeddings."""
