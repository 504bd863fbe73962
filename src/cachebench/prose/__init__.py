"""Seeded English that reads like an engineering team's documents."""
