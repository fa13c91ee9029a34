"""A checked, citable release."""
