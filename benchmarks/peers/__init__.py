"""The peers, each a script that trains some seeds and prints its figures as JSON."""
