"""Proofs that a validator can check: `checker` checks one, `prover` finds one, and `terms` states what it is about."""
