"""Selection, classifiers, splits and metrics. scikit-learn is imported only to fit, never to predict."""
