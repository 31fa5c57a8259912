"""Figures and the HTML page. They show what they are given and compute nothing."""
