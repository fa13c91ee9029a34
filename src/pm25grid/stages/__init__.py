"""The four stages of Schneider et al. 2020."""
