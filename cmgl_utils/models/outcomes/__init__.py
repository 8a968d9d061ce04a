"""Models of survival and of continuous outcomes, which predict one score per patient."""
