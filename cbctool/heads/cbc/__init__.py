"""Classification by components."""
