"""From stored failures to their rule, cause, smallest case and history. Import from the submodules."""
