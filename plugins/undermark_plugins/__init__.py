"""The built-in components. They reach the engine through entry points, as any plugin does."""
