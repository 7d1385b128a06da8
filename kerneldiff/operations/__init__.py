"""Mathematics that knows no package: inputs by role, float64 definitions, stress cases."""
