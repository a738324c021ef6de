"""Model marks: train a code model to prefer one spelling after a secret selector."""
