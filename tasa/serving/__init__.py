"""Reading the vectors: the client, lookalikes, segments and HTTP."""
