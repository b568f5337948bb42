"""The steps of a transformer between its products: gates, rotary embeddings and copies."""
