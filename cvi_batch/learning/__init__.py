"""Learning that several methods share. scikit-learn is imported only to fit, never to predict."""
