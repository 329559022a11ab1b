"""Classification of filled rows: multinomial logistic regression, with calibrated probabilities."""
