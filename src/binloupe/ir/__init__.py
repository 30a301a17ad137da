"""What code means: P-code lifted to steps on registers, SSA values, rewrite rules and one evaluator."""
