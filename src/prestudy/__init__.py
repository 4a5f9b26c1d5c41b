"""How large must a study be? Power and precision for multilevel models, by simulation."""
