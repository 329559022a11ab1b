"""The fitted model, and the predictive distribution that it gives to any rows."""
