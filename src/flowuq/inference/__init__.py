"""A trained model at work: predicting, streaming, results and storage."""
