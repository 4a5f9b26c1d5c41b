"""Ways to fit a model, behind one signature."""
