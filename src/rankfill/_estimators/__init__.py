"""The scikit-learn estimators: each validates, calls the maths and keeps attributes."""
