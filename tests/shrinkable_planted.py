"""Preload this to plant the faults of shrinkable.py."""

import shrinkable

shrinkable.plant_all()
