"""How wrong the model is: folds, scores, comparison methods, intervals and trends."""
